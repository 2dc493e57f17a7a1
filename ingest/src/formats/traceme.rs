//! TraceMe's encoding of metadata in a title: `name#key=value,key=value#`.

use planedb_schema::xplane::StatValue;
use planedb_schema::{Stat, TextId, Value};

use crate::recording::Interner;

/// Appends a title's pairs to `stats`, each value with its narrowest type, and gives the bare name.
pub(super) fn decode_into(title: TextId, stats: &mut Vec<Stat>, texts: &mut Interner) -> TextId {
    if !texts[title].ends_with('#') {
        return title;
    }
    let title = texts.shared(title);
    let (name, pairs) = decode(&title);
    for (key, text) in pairs {
        let value = match StatValue::parse(text) {
            StatValue::Int(value) => Value::Int(value),
            StatValue::Uint(value) => Value::Uint(value),
            StatValue::Double(value) => Value::float(value),
            _ => Value::Text(texts.intern(text)),
        };
        stats.push(Stat { key: texts.intern(key), value });
    }
    texts.intern(name)
}

/// A title's name and its pairs. Text that does not end in `#` is all name, and so is text with no
/// `=` at all, such as `## forward ##`.
fn decode(title: &str) -> (&str, Vec<(&str, &str)>) {
    let Some(encoded) = title.strip_suffix('#').filter(|_| title.contains('=')) else {
        return (title, Vec::new());
    };
    let mut parts = encoded.split('#');
    let name = parts.next().unwrap_or_default().trim();
    let pairs = split_pairs(parts.next().unwrap_or_default()).into_iter().filter_map(|pair| {
        let (key, value) = pair.split_once('=')?;
        Some((key.trim(), value.trim())).filter(|(key, value)| !key.is_empty() && !value.is_empty())
    });
    (name, pairs.collect())
}

/// Splits on commas outside quotes and brackets. Nothing is escaped, so an opener that is never
/// closed takes the rest.
fn split_pairs(text: &str) -> Vec<&str> {
    let mut closers = Vec::new();
    let is_separator = |character| {
        match character {
            _ if closers.last() == Some(&character) => drop(closers.pop()),
            '"' | '\'' => closers.push(character),
            '(' => closers.push(')'),
            '[' => closers.push(']'),
            '{' => closers.push('}'),
            _ => {}
        }
        character == ',' && closers.is_empty()
    };
    text.split(is_separator).collect()
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn titles_split_as_traceme_splits_them() {
        assert_eq!(decode("ProfilerStep#3"), ("ProfilerStep#3", vec![]));
        assert_eq!(decode("op #a=1, b = x=y#lost#"), ("op", vec![("a", "1"), ("b", "x=y")]));
        assert_eq!(decode("Thunk:#name=,bare,=1,hlo_op=i#"), ("Thunk:", vec![("hlo_op", "i")]));
        assert_eq!(decode("f#s=(a,[b,c]),q='x,y',n=2#").1, [("s", "(a,[b,c])"), ("q", "'x,y'"), ("n", "2")]);
        assert_eq!(decode("f#s=(a,n=2#").1, [("s", "(a,n=2")]);
        assert_eq!(decode("## forward ##"), ("## forward ##", vec![]));
    }
}

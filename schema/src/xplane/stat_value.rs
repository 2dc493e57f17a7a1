//! Stat values that belong to no plane.

/// The value of a stat, with interned text spelt out so that it can move between planes.
#[derive(Clone, Debug, PartialEq)]
pub enum StatValue {
    /// No value.
    None,
    /// A signed integer.
    Int(i64),
    /// An unsigned integer.
    Uint(u64),
    /// A floating-point number.
    Double(f64),
    /// Text written on each event that has it.
    Text(String),
    /// Text written once in the plane, for values that repeat.
    Interned(String),
    /// Bytes.
    Bytes(Vec<u8>),
}

impl StatValue {
    /// Gives text its narrowest type, as TraceMe does: `i64`, else `u64`, else `f64`, else interned text.
    ///
    /// ```
    /// # use planedb_schema::xplane::StatValue;
    /// assert_eq!(StatValue::parse("007"), StatValue::Int(7));
    /// assert_eq!(StatValue::parse("1e3"), StatValue::Double(1000.0));
    /// ```
    pub fn parse(text: &str) -> Self {
        // TraceMe's parser for doubles also takes hexadecimal.
        let hexadecimal = || u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        if let Ok(value) = text.parse() {
            Self::Int(value)
        } else if let Ok(value) = text.parse() {
            Self::Uint(value)
        } else if let Some(value) = text.parse().ok().or_else(|| Some(hexadecimal()? as f64)) {
            Self::Double(value)
        } else {
            Self::Interned(text.to_owned())
        }
    }
}

macro_rules! stat_value_from {
    ($($type:ty => $variant:ident,)*) => {$(
        impl From<$type> for StatValue {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

stat_value_from! {
    bool => Int,
    i32 => Int,
    i64 => Int,
    u32 => Uint,
    u64 => Uint,
    f64 => Double,
    &str => Text,
    String => Text,
    &[u8] => Bytes,
    Vec<u8> => Bytes,
}

//! Finds where JSON values begin and end, without decoding or validating them.

/// Strips the byte order mark that some editors and PowerShell put at the start of a file.
pub(in crate::formats) fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// A position in some text. Each step gives `None` where the text is not as JSON must be.
#[derive(Clone, Copy)]
pub(in crate::formats) struct Cursor<'a> {
    pub text: &'a [u8],
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub(in crate::formats) fn new(text: &'a [u8], at: usize) -> Self {
        Self { text, at }
    }

    /// Moves to the next byte that is not blank, and gives it.
    #[inline(always)]
    pub(in crate::formats) fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    pub(in crate::formats) fn eat(&mut self, expected: u8) -> bool {
        let found = self.peek() == Some(expected);
        self.at += usize::from(found);
        found
    }

    /// Moves past a string that begins here. A line feed ends the search, so that a stray quote does
    /// not lead it far.
    #[inline(always)]
    fn skip_string(&mut self) -> Option<()> {
        self.at += 1;
        loop {
            self.at += find_special(self.text.get(self.at..)?)? + 1;
            match self.text[self.at - 1] {
                b'"' => return Some(()),
                b'\\' => self.at += 1,
                _ => return None,
            }
        }
    }

    /// A member's name without its quotes. Moves past the colon.
    #[inline(always)]
    pub(super) fn key(&mut self) -> Option<&'a [u8]> {
        (self.peek()? == b'"').then_some(())?;
        let start = self.at + 1;
        self.skip_string()?;
        let key = &self.text[start..self.at - 1];
        self.eat(b':').then_some(key)
    }

    /// The text of the next value.
    #[inline(always)]
    pub(in crate::formats) fn value(&mut self) -> Option<&'a [u8]> {
        let first = self.peek()?;
        let start = self.at;
        match first {
            b'"' => self.skip_string()?,
            b'[' | b'{' => self.skip_container()?,
            _ => self.at += self.text[start..].iter().position(|byte| matches!(byte, b',' | b'}' | b']' | ..=b' '))?,
        }
        Some(&self.text[start..self.at])
    }

    fn skip_container(&mut self) -> Option<()> {
        let mut depth = 0_usize;
        loop {
            match *self.text.get(self.at)? {
                b'"' => {
                    self.skip_string()?;
                    // Anything else means a stray quote, after which the search would run on and on.
                    matches!(self.peek()?, b',' | b':' | b']' | b'}').then_some(())?;
                    continue;
                }
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
            self.at += 1;
            if depth == 0 {
                return Some(());
            }
        }
    }

    /// Calls `member` with each key of the next object. It must move past that key's value.
    #[inline(always)]
    pub(in crate::formats) fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &'a [u8]) -> Option<()>,
    ) -> Option<()> {
        self.eat(b'{').then_some(())?;
        if self.eat(b'}') {
            return Some(());
        }
        loop {
            let key = self.key()?;
            member(self, key)?;
            if !self.eat(b',') {
                return self.eat(b'}').then_some(());
            }
        }
    }
}

pub(super) fn is_valid(json: &[u8]) -> bool {
    str::from_utf8(json).is_ok_and(|json| serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok())
}

/// The first quote, backslash or line feed. Most strings are so short that calling a vectorised search
/// costs more than the search, so the first 24 bytes are tested here, eight at a time.
#[inline(always)]
fn find_special(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let mut passed = 0;
    for &word in text.as_chunks::<8>().0.iter().take(3) {
        let zero_at = |byte: u8| u64::from_le_bytes(word) ^ (ONES * u64::from(byte));
        let marks =
            [b'"', b'\\', b'\n'].map(zero_at).into_iter().fold(0, |marks, it| marks | it.wrapping_sub(ONES) & !it);
        if marks & ONES << 7 != 0 {
            return Some(passed + (marks & ONES << 7).trailing_zeros() as usize / 8);
        }
        passed += 8;
    }
    Some(passed + memchr::memchr3(b'"', b'\\', b'\n', &text[passed..])?)
}

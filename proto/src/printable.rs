//! Text from datasets, clients and servers as people are shown it: it cannot break a line or drive a terminal.
//!
//! The escapes are JSON's, so JSON keeps its value. A backslash stays as it is, so escaping twice changes nothing.

use std::fmt::Display;

/// For a name, or a message of one line.
pub fn line(text: impl Display) -> String {
    escape(&text.to_string(), &[])
}

/// For text whose line breaks and tabs are meant.
pub fn lines(text: impl Display) -> String {
    escape(&text.to_string(), &['\n', '\t'])
}

/// For a field of a table. A spreadsheet would run it if it started like a formula, even within quotes.
pub fn cell(text: impl Display) -> String {
    let text = line(text);
    let starts_plainly = text.starts_with(|first: char| first.is_alphanumeric() || "/._".contains(first));
    if starts_plainly { text } else { format!("'{text}") }
}

fn escape(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            _ if !steers(character) || kept.contains(&character) => shown.push(character),
            '\n' => shown += "\\n",
            '\r' => shown += "\\r",
            '\t' => shown += "\\t",
            _ => shown += &format!("\\u{:04x}", u32::from(character)),
        }
    }
    shown
}

/// Control characters, Unicode's line and paragraph separators, and its `Bidi_Control` characters.
fn steers(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_steers_a_terminal_is_escaped() {
        let shown = line("a\n\r\t\x1b[2J\x7f\u{9b}\u{2028}\u{202e}\u{2066}.jpg");
        assert_eq!(shown, r"a\n\r\t\u001b[2J\u007f\u009b\u2028\u202e\u2066.jpg");
        assert_eq!(line(&shown), shown);
        let ordinary = "/data/it's \"cafe\u{301}\"\\猫 שלום 👩\u{200d}🔬.jpg";
        assert_eq!(cell(ordinary), ordinary);
        assert_eq!(lines("a\n\tb\r"), "a\n\tb\\r");
    }
}

//! Text that is safe to print on a terminal.

/// Replaces each control character of `text`, other than a line feed, by a space.
///
/// Names in a user's files could otherwise send escape sequences to the terminal.
pub fn replace_control_characters(text: &str) -> String {
    text.replace(|character: char| character.is_control() && character != '\n', " ")
}

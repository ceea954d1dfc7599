//! The tokens by which a request to the operator, made in an annotation, is known to have been carried out.

use crate::text;

/// Tokens are echoed in status, which has to stay small.
const TOKEN_BYTES: usize = 256;

/// A token as status echoes it.
pub fn token(text: &str) -> String {
    text::line(text, TOKEN_BYTES)
}

/// The token in the annotation `mooring.dev/rejected`, and the objects that it names. `None` if it is empty.
pub fn rejection(annotation: &str) -> Option<(String, impl Iterator<Item = &str>)> {
    let mut words = annotation.split([' ', ',', '\n']).filter(|word| !word.is_empty());
    Some((token(words.next()?), words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rejection_is_a_token_and_then_objects() {
        let (token, named) = rejection(" r1 Secret/a,\nSecret/b").unwrap();
        assert_eq!((&*token, Vec::from_iter(named)), ("r1", vec!["Secret/a", "Secret/b"]));
        assert!(rejection(" ").is_none());
    }
}

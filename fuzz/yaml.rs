//! What is read can be written and read again, and one document can be edited into another.
#![no_main]

use mooring_render::{amend, read_values, to_yaml};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (first, second) = input.split_once("\n====\n").unwrap_or((input, "a: [b]"));
    let (Ok(value), Ok(other)) = (read_values(first), read_values(second)) else { return };
    assert_eq!(read_values(&to_yaml(&value)), Ok(value));
    let change = |document: &mut serde_json::Value| {
        *document = other.clone();
        Ok(())
    };
    if let Ok(edited) = amend(first.as_bytes(), 0, change) {
        assert_eq!(read_values(str::from_utf8(&edited).unwrap()), Ok(other));
    }
});

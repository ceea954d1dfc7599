//! A path as drift reports it can be read as an `ignore` rule.
#![no_main]

use mooring_core::fields::{Pattern, between};
use serde_json::json;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let object = |leaf| json!({"spec": {input: leaf, "list": [{"name": input, "value": leaf}]}});
    if let Ok(pattern) = input.parse::<Pattern>() {
        pattern.first(&object(1));
    }
    for difference in between(&object(1), &object(2)) {
        let (path, object) = (difference.path.to_string(), object(1));
        let found = path.parse::<Pattern>().unwrap_or_else(|error| panic!("{path}: {error}")).first(&object).cloned();
        assert!(found == Some(json!(1)) || input.contains(['*', '?']), "{path}");
    }
});

//! Any body and any signature are taken or refused.
#![no_main]

#[path = "../crates/operator/src/webhook/delivery.rs"]
mod delivery;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    delivery::repositories(input);
    delivery::repositories(
        serde_json::json!({"repository": {"ssh_url": String::from_utf8_lossy(input)}}).to_string().as_bytes(),
    );
    if let Ok(value) = hyper::header::HeaderValue::from_bytes(input) {
        let headers = [(hyper::header::HeaderName::from_static("x-hub-signature"), value)].into_iter().collect();
        assert!(!delivery::Proof::find(&headers).is_some_and(|proof| proof.holds(b"token", b"body")));
    }
});

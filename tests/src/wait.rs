//! Waiting for a condition, never for a length of time.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Long enough for the operator's longest pause between two attempts, on a busy machine. `PATIENCE` sets other seconds.
static PATIENCE: LazyLock<Duration> =
    LazyLock::new(|| Duration::from_secs(std::env::var("PATIENCE").map_or(90, |text| text.parse().unwrap())));

/// Calls `probe` until it succeeds. If it never does, panics with its last complaint.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Result<T, String>) -> T {
    let begun = Instant::now();
    loop {
        match probe() {
            Ok(value) => return value,
            Err(complaint) if begun.elapsed() > *PATIENCE => panic!("gave up waiting for {what}:\n{complaint}"),
            Err(_) => {
                std::thread::sleep((begun.elapsed() / 8).clamp(Duration::from_millis(10), Duration::from_millis(250)))
            }
        }
    }
}

/// Calls `read` until `wanted` accepts the result, and returns that.
#[track_caller]
pub fn until<T: std::fmt::Debug>(what: &str, mut read: impl FnMut() -> T, wanted: impl Fn(&T) -> bool) -> T {
    eventually(what, || {
        let value = read();
        if wanted(&value) { Ok(value) } else { Err(format!("{value:#?}")) }
    })
}

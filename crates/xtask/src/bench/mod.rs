//! Measurements of a release build on a real control plane.

pub(crate) mod git;

use std::time::Duration;

fn row(measure: &str, figure: impl std::fmt::Display) {
    println!("| {measure} | {figure} |");
}

fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    format!("median {} ms, slowest {} ms", times[times.len() / 2].as_millis(), times[times.len() - 1].as_millis())
}

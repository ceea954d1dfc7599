//! The operator's log, on standard error.

use std::io::IsTerminal;

use clap::ValueEnum;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

pub(crate) fn start(format: Format, level: Level) {
    // Libraries stay silent at any level: kube logs whole response bodies, Secrets included.
    let registry = tracing_subscriber::registry().with(Targets::new().with_target("mooring", level));
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    match format {
        Format::Text => registry
            .with(layer.with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()))
            .init(),
        Format::Json => registry.with(layer.json().flatten_event(true).with_span_list(false)).init(),
    }
}

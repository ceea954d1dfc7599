//! The flags that limit fetches and renderers.

use std::time::Duration;

use mooring_git::Helper;

use crate::GIT_HELPER;

#[derive(clap::Args)]
pub(crate) struct Limits {
    /// How long kustomize, Helm, sops or Jsonnet may run
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration, hide_short_help = true)]
    pub(crate) render_timeout: Duration,
    /// The memory that each of them may take, such as 512Mi or 2Gi
    #[arg(long, value_name = "SIZE", default_value = "1Gi", value_parser = size, hide_short_help = true)]
    pub(crate) render_memory: u64,
    /// How long one Git fetch may take
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration, hide_short_help = true)]
    fetch_timeout: Duration,
    /// How much one Git fetch may bring
    #[arg(long, value_name = "SIZE", default_value = "1Gi", value_parser = size, hide_short_help = true)]
    fetch_size: u64,
}

impl Limits {
    pub(crate) fn git_helper(&self) -> std::io::Result<Helper> {
        Ok(Helper {
            program: std::env::current_exe()?,
            argument: GIT_HELPER.to_owned(),
            timeout: self.fetch_timeout,
            fetch_size: self.fetch_size,
        })
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    mooring_api::parse_interval(text).ok_or("must be a duration of 1s or more, such as 30m or 1h")
}

pub(crate) fn size(text: &str) -> Result<u64, &'static str> {
    let units = [("Ki", 10), ("Mi", 20), ("Gi", 30)].into_iter();
    let bytes =
        units.filter_map(|(unit, bits)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(1 << bits)).next();
    bytes.filter(|bytes| *bytes > 0).ok_or("must be a size such as 512Mi or 2Gi")
}

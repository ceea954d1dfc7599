//! Choosing among the versions or tags that a repository lists.

use mooring_api::Reason;
use mooring_core::conditions::Finding;
use mooring_core::text;
use mooring_core::versions::{self, Range};

use crate::Result;

/// Which version of a chart or artifact to follow.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Wanted {
    /// An artifact's tag, which may move.
    Tag(String),
    /// An artifact's digest.
    Digest(String),
    /// The highest version in a range.
    Range(Range),
    /// One version of a chart.
    Version(String),
}

impl Wanted {
    /// Reads a chart's version or range. Without one, it is the newest that is no pre-release.
    pub fn of_chart(version: Option<&str>) -> std::result::Result<Self, String> {
        match version.map_or("*", str::trim) {
            exact if versions::is_exact(exact) => Ok(Self::Version(exact.to_owned())),
            range => range.parse().map(Self::Range),
        }
    }
}

/// A tag cannot have a `+`, so Helm and Flux write `_` for it.
pub(crate) fn tag_of(version: &str) -> String {
    version.replace('+', "_")
}

/// The one of `listed` that a range or a version means. A version may be listed with or without its `v`.
pub(crate) fn choose<'a>(address: &str, wanted: &Wanted, listed: impl Iterator<Item = &'a str>) -> Result<&'a str> {
    let mut known: Vec<_> = listed.filter_map(|text| Some((versions::parse(&text.replace('_', "+"))?, text))).collect();
    known.sort_by(|one, other| other.cmp(one));
    let (found, description) = match wanted {
        Wanted::Range(range) => {
            (known.iter().find(|(version, _)| range.contains(version)), format!("in the range {range}"))
        }
        Wanted::Version(name) | Wanted::Tag(name) | Wanted::Digest(name) => {
            let is_same = |(version, _): &&(_, &str)| versions::parse(name).as_ref() == Some(version);
            (known.iter().find(|(_, text)| text == name).or_else(|| known.iter().find(is_same)), name.clone())
        }
    };
    found.map(|(_, text)| *text).ok_or_else(|| {
        let newest = if known.is_empty() {
            "none".to_owned()
        } else {
            text::list(known.iter().take(5).map(|it| it.1), ", ", 200)
        };
        Finding::new(Reason::RefNotFound, format!("{address} has no version {description}; its newest are: {newest}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_takes_the_highest_release_and_a_version_only_itself() {
        let listed = ["1.9.0", "v1.10.0", "1.10.1_build.5", "2.0.0-rc.1", "latest", "sha256-00.sig"];
        let chosen = |version| choose("web", &Wanted::of_chart(version).unwrap(), listed.into_iter());
        assert_eq!(chosen(None).unwrap(), "1.10.1_build.5");
        assert_eq!(chosen(Some(">=1.0.0-0")).unwrap(), "2.0.0-rc.1");
        assert_eq!(chosen(Some("1.10.0")).unwrap(), "v1.10.0");
        assert_eq!(chosen(Some("1.10.1+build.5")).unwrap(), "1.10.1_build.5");
        assert!(
            chosen(Some("3.x"))
                .unwrap_err()
                .message
                .starts_with("web has no version in the range 3.x; its newest are: 2.0.0-rc.1, ")
        );
    }
}

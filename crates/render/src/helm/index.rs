//! Reading a chart repository's `index.yaml`. Some have tens of megabytes, so only a few fields of each entry are kept.

use std::collections::BTreeMap;

use crate::file;
use crate::yaml::{Step, scalars};

/// One version of a chart in an index.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct IndexEntry {
    /// The version.
    pub version: Box<str>,
    /// The SHA-256 of its archive in hexadecimal; empty if the index has none.
    pub digest: Box<str>,
    /// Where its archive is, perhaps from the repository's URL.
    pub url: Box<str>,
}

/// The versions of each chart in an index. The error names the line.
pub fn read_index(bytes: &[u8]) -> Result<BTreeMap<String, Vec<IndexEntry>>, String> {
    let mut charts = BTreeMap::<String, Vec<IndexEntry>>::new();
    let mut has_version = false;
    let mut last = (String::new(), usize::MAX);
    let mut take = |path: &[Step], text: String| match path {
        [Step::Key(top)] => has_version |= top == "apiVersion",
        [Step::Key(top), Step::Key(name), Step::Index(index), Step::Key(field), rest @ ..] if top == "entries" => {
            let entries = charts.entry(name.clone()).or_default();
            if (&last.0, last.1) != (name, *index) {
                last = (name.clone(), *index);
                entries.push(IndexEntry::default());
            }
            match (entries.last_mut(), field.as_str(), rest) {
                (Some(entry), "version", []) => entry.version = text.into(),
                (Some(entry), "digest", []) => entry.digest = text.trim_start_matches("sha256:").into(),
                (Some(entry), "urls", [Step::Index(0)]) => entry.url = text.into(),
                _ => {}
            }
        }
        _ => {}
    };
    file::text(bytes).and_then(|text| scalars(&text, &mut take)).map_err(|error| error.describe())?;
    if has_version { Ok(charts) } else { Err("it has no apiVersion".to_owned()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_not_confused_with_its_dependencies() {
        let yaml = "apiVersion: v1\nentries:\n  web:\n  - dependencies: [{name: db, version: 9.9.9}]\n    version: 1.10\n    digest: ab\n    urls: [a.tgz, b.tgz]\n  - {version: 0.1.0}\n";
        let json = r#"{"entries": {"web": [{"urls": ["a.tgz"], "digest": "ab", "version": "1.10"}, {"version": "0.1.0"}]}, "apiVersion": "v1"}"#;
        for index in [yaml, json] {
            let entries = &read_index(index.as_bytes()).unwrap()["web"];
            assert_eq!(entries[0], IndexEntry { version: "1.10".into(), digest: "ab".into(), url: "a.tgz".into() });
            assert_eq!(entries.len(), 2);
        }
        assert_eq!(read_index(b"<html>Sign in</html>").unwrap_err(), "it has no apiVersion");
        assert!(read_index("[".repeat(9999).as_bytes()).unwrap_err().contains("nested"));
    }
}

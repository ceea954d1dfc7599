//! `.helmignore`. Helm would apply the top chart's to all that is laid out with it, so Mooring applies each itself.

use globset::{GlobBuilder, GlobMatcher};

use crate::tree::base_name;

struct Rule {
    pattern: GlobMatcher,
    /// Whether it is matched against the whole path, and not only the last name.
    has_path: bool,
    is_negated: bool,
    only_folders: bool,
}

#[derive(Default)]
pub(super) struct Ignore(Vec<Rule>);

impl Ignore {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let rule = |line: &str| {
            if line.contains("**") {
                return Err(format!("{line}: Helm does not support ** here"));
            }
            let pattern = line.strip_prefix('!').unwrap_or(line);
            let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
            // Braces are plain characters to Helm.
            let glob = pattern.trim_start_matches('/').replace('{', "[{]").replace('}', "[}]");
            let glob = GlobBuilder::new(&glob).literal_separator(true).build().map_err(|error| error.to_string())?;
            Ok(Rule {
                pattern: glob.compile_matcher(),
                has_path: pattern.contains('/'),
                is_negated: line.starts_with('!'),
                only_folders: line.ends_with('/'),
            })
        };
        lines.chain(["templates/.?*"]).map(rule).collect::<Result<_, _>>().map(Self)
    }

    /// `path` is from the chart's folder. Unlike in Git, a rule with `!` ignores all that it does not match.
    pub(super) fn ignores(&self, path: &str, is_folder: bool) -> bool {
        self.0.iter().any(|rule| {
            let name = if rule.has_path { path } else { base_name(path) };
            ((is_folder || !rule.only_folders) && rule.pattern.is_match(name)) != rule.is_negated
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn rules_match_as_helms_do() {
        let rules = super::Ignore::parse("# a comment\r\n*.bak\r\n/README.md\r\nci/\r\ndocs/*.png\r\n").unwrap();
        for (path, is_folder, ignored) in [
            ("templates/a.bak", false, true),
            ("README.md", false, true),
            ("charts/db/README.md", false, false),
            ("charts/db/ci", true, true),
            ("ci", false, false),
            ("docs/deep/a.png", false, false),
            ("templates/.hidden", false, true),
        ] {
            assert_eq!(rules.ignores(path, is_folder), ignored, "{path}");
        }
    }
}

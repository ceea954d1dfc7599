//! Making text from Git or the cluster fit into a message.

use std::fmt::Display;

/// `text` on one line of at most `limit` bytes, with nothing in it that a terminal would act on.
pub fn line(text: &str, limit: usize) -> String {
    const CUT: char = '…';
    let mut out = String::new();
    let mut fits_with_mark = 0;
    for c in text.chars() {
        if is_hazard(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
        if out.len() > limit {
            out.truncate(fits_with_mark);
            out.push(CUT);
            break;
        }
        if out.len() + CUT.len_utf8() <= limit {
            fits_with_mark = out.len();
        }
    }
    out
}

/// Control characters, line separators, and the marks that reorder text on a screen.
fn is_hazard(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether YAML would forbid or fold this character, or a terminal act on it, unless it is escaped.
pub fn needs_escape(c: char) -> bool {
    is_hazard(c) || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// The same JSON, with those characters escaped too that JSON lets stand and [`needs_escape`] does not.
pub fn escape_json(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    for piece in json.split_inclusive(|c| c > '~' && needs_escape(c)) {
        match piece.char_indices().next_back().filter(|&(_, c)| c > '~' && needs_escape(c)) {
            Some((at, c)) => out.extend([&piece[..at], &format!("\\u{:04x}", u32::from(c))]),
            None => out.push_str(piece),
        }
    }
    out
}

/// As many of `items` as fit into about `limit` bytes, and how many more there are. The first is always there.
pub fn list<T: Display>(items: impl ExactSizeIterator<Item = T>, separator: &str, limit: usize) -> String {
    let total = items.len();
    let mut out = String::new();
    for (shown, item) in items.enumerate() {
        let item = line(&item.to_string(), limit);
        if shown > 0 {
            out.push_str(separator);
            if out.len() + item.len() > limit {
                return format!("{out}and {} more", total - shown);
            }
        }
        out.push_str(&item);
    }
    out
}

/// `text` as one word of a shell's command line.
pub fn shell_word(text: &str) -> String {
    // `line` leaves no NUL, which is all that cannot be quoted.
    shlex::try_quote(&line(text, usize::MAX)).unwrap_or_default().into_owned()
}

/// `url` without its user name and password, for display. It need not be a valid URL.
///
/// The scp-like form `git@host:path` cannot contain a password, and is returned unchanged. An `@` in the path is kept.
pub fn url_without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let authority = rest.split_once('/').map_or(rest, |(authority, _)| authority);
    let host_and_port = authority.rsplit_once('@').map_or(authority, |(_, host)| host);
    // In `user:pass/word@host`, an unescaped `/` ends the authority early, and leaves a port that is not a number.
    let has_invalid_port = !host_and_port.ends_with(']')
        && host_and_port.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let login_end = if has_invalid_port { rest.rfind('@') } else { authority.rfind('@') };
    format!("{scheme}://{}", &rest[login_end.map_or(0, |at| at + 1)..])
}

/// `1 object`, `2 objects`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Whether the bytes `start..end` of `text` are not part of a longer run of letters and digits.
pub(crate) fn stands_alone(text: &str, start: usize, end: usize) -> bool {
    !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric)
}

/// The globs in a comma-separated list.
pub(crate) fn globs(list: &str) -> Vec<wildmatch::WildMatch> {
    list.split(',').map(str::trim).filter(|glob| !glob.is_empty()).map(wildmatch::WildMatch::new).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_text() {
        assert_eq!(line("a\n\u{1b}[2Jb\u{202e}é", 80), r"a\n\u{1b}[2Jb\u{202e}é");
    }

    #[test]
    fn a_long_line_is_cut_between_characters_and_within_the_limit() {
        assert_eq!(line("日本語のテキスト", 10), "日本…");
        assert_eq!(line("exact", 5), "exact");
    }

    #[test]
    fn json_keeps_its_layout_and_loses_what_yaml_would_change() {
        assert_eq!(escape_json("[\n\"a\u{85}é\u{7f}\"]"), "[\n\"a\\u0085é\\u007f\"]");
    }

    #[test]
    fn a_url_loses_its_login_and_nothing_else() {
        for (url, shown) in [
            ("https://me:secret@host/a.git", "https://host/a.git"),
            ("https://token@host:8443", "https://host:8443"),
            ("https://me:p@ss@host/a.git", "https://host/a.git"),
            ("https://me:pa/ss@host/a.git", "https://host/a.git"),
            ("https://me:/pa@ss@host/a.git", "https://host/a.git"),
            ("https://me:secret@host/c@d", "https://host/c@d"),
            ("https://host:8443/pkg@1.2/a.yaml", "https://host:8443/pkg@1.2/a.yaml"),
            ("https://me:secret@[::1]/c@d", "https://[::1]/c@d"),
            ("ssh://git@host:22/a.git", "ssh://host:22/a.git"),
            ("git@host:a/b.git", "git@host:a/b.git"),
            ("../base", "../base"),
        ] {
            assert_eq!(url_without_login(url), shown);
        }
    }

    #[test]
    fn a_long_list_says_how_many_are_left_out() {
        assert_eq!(list(["alpha", "beta", "gamma"].iter(), ", ", 12), "alpha, beta, and 1 more");
    }
}

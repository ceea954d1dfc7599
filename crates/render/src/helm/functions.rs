//! Replacing calls in templates, for what `helm template` has no option for: fixed stand-ins for the random functions and
//! the clock, `.Release.Revision`, and an exact list of APIs. Lines keep their numbers.

use mooring_core::generated::{CERTIFICATE, DIGIT, LETTER, SALTED};
use serde_json::{Map, Value};

/// Which of the renders of one input this is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pass {
    /// With the chart's files as they are, as for a revision that was applied before releases were numbered.
    Unchanged,
    /// The one whose objects are applied.
    Real,
    /// With the stand-ins.
    Fixed,
    /// With the stand-ins, and a time that differs in every part.
    FixedLater,
}

impl Pass {
    pub(crate) fn is_fixed(self) -> bool {
        matches!(self, Self::Fixed | Self::FixedLater)
    }

    fn clock(self) -> &'static str {
        match self {
            Self::FixedLater => "(toDate `2006-01-02T15.04.05` `2042-11-26T17.38.49`)",
            _ => "(toDate `2006-01-02T15.04.05` `2031-02-03T04.05.06`)",
        }
    }
}

/// What the templates and values of a render make use of.
#[derive(Clone, Copy, Default)]
pub(crate) struct Uses {
    /// A function whose result may differ from one call to the next.
    pub(crate) chance: bool,
    /// The clock or the order of a map, in which the real render may match the fixed one by chance.
    pub(crate) clock: bool,
    /// The clock, in a packaged chart that is not rewritten.
    pub(crate) real_clock: bool,
    pub(crate) lookup: bool,
    pub(crate) apis: bool,
    /// The release's number, or whether it is an install.
    pub(crate) release: bool,
    /// A replaced function in text that may never be evaluated, such as an alert's template among the values.
    pub(crate) calls_in_data: bool,
}

/// These take one argument, and each has a template of its name.
const WORDS: [&str; 6] = ["randAlphaNum", "randAlpha", "randAscii", "randNumeric", "randBytes", "shuffle"];
/// These take any number, which are passed on as a list. Each is given with what follows that list.
const OTHERS: [(&str, &str); 12] = [
    ("values", " | include `mooring.ordered` | fromJsonArray"),
    ("randInt", " | include `mooring.middle` | int"),
    ("htpasswd", " | include `mooring.salted`"),
    ("bcrypt", " | include `mooring.salted`"),
    ("encryptAES", " | include `mooring.secret`"),
    ("genPrivateKey", " | include `mooring.secret`"),
    ("genCA", " | include `mooring.certificate` | fromJson"),
    ("genCAWithKey", " | include `mooring.certificate` | fromJson"),
    ("genSelfSignedCert", " | include `mooring.certificate` | fromJson"),
    ("genSelfSignedCertWithKey", " | include `mooring.certificate` | fromJson"),
    ("genSignedCert", " | include `mooring.certificate` | fromJson"),
    ("genSignedCertWithKey", " | include `mooring.certificate` | fromJson"),
];
const UUID: &str = "(include `mooring.randAlpha` 36)";
/// These are left as they are. `date` and its like take the present time for an argument that is no time.
const UNSTEADY: [&str; 5] = ["ago", "durationRound", "date", "dateInZone", "htmlDate"];

/// The templates that the replaced calls use. `apis` are all that the cluster serves.
pub(super) fn definitions<'a>(pass: Pass, apis: impl Iterator<Item = &'a String>) -> String {
    let is_plain = |api: &&String| api.chars().all(|c| c.is_ascii_alphanumeric() || "./-".contains(c));
    let apis = Value::from(Map::from_iter(apis.filter(is_plain).map(|api| (api.clone(), true.into()))));
    let letters = format!("{{{{ repeat (int .) `{LETTER}` }}}}");
    let certificate = format!(
        "{{{{ $own := toJson . | sha256sum | trunc 16 }}}}\
         {{{{ $authority := toJson . | regexFind `{CERTIFICATE}.{{16}}` | default (print `{CERTIFICATE}` $own) }}}}\
         {{{{ dict `Cert` (print $authority `-` $own) `Key` (print $authority `-` $own `-key`) | toJson }}}}"
    );
    // Go gives the values of a map in any order, and so do the two fixed renders.
    let add = if pass == Pass::FixedLater { "prepend" } else { "append" };
    let ordered = format!(
        "{{{{ $all := list }}}}{{{{ range index . 1 }}}}{{{{ $all = {add} $all . }}}}{{{{ end }}}}{{{{ toJson $all }}}}"
    );
    let templates = [
        ("randAlphaNum", letters.clone()),
        ("randAlpha", letters.clone()),
        ("randAscii", letters),
        ("randNumeric", format!("{{{{ repeat (int .) `{DIGIT}` }}}}")),
        ("randBytes", format!("{{{{ repeat (int .) `{LETTER}` | b64enc }}}}")),
        ("shuffle", "{{ . }}".to_owned()),
        ("middle", "{{ div (add (index . 1) (index . 2)) 2 }}".to_owned()),
        ("ordered", ordered),
        ("salted", format!("{SALTED}{{{{ toJson . | sha256sum }}}}")),
        ("secret", "mooring-secret-{{ toJson . | sha256sum }}".to_owned()),
        ("certificate", certificate),
        ("apis", apis.to_string()),
    ];
    templates.map(|(name, body)| format!("{{{{ define `mooring.{name}` }}}}{body}{{{{ end }}}}\n")).concat()
}

/// The path and text of a template that sets `.Release.Revision`. All charts share that map, and Helm renders the
/// template with the deepest path first.
pub(super) fn release_number(number: u32) -> (String, String) {
    (format!("templates/{}release.yaml", "z/".repeat(48)), format!("{{{{ $_ := set .Release `Revision` {number} }}}}"))
}

/// Puts the original calls back into text that was not evaluated.
pub(crate) fn restore(text: &str, pass: Pass) -> String {
    let mut text = text.replace(pass.clock(), "now").replace(UUID, "uuidv4");
    if text.contains("`mooring.") {
        for name in WORDS {
            text = text.replace(&format!("include `mooring.{name}`"), name);
        }
        for (name, end) in OTHERS {
            text = text.replace(&format!("list `mooring.{name}`"), name).replace(end, "");
        }
    }
    text
}

/// Rewrites the text of one file or value.
pub(crate) struct Rewriter<'a> {
    pub(crate) pass: Pass,
    /// False for values and other files, which a template may or may not pass to `tpl`.
    pub(crate) is_template: bool,
    pub(crate) has_all_apis: bool,
    pub(crate) uses: &'a mut Uses,
}

impl Rewriter<'_> {
    pub(super) fn text(&mut self, text: &str) -> String {
        let (mut done, mut rest) = (String::with_capacity(text.len()), text);
        while let Some(start) = rest.find("{{") {
            let (before, inside) = rest.split_at(start + 2);
            done.push_str(before);
            let is_comment = inside.trim_start_matches(['-', ' ']).starts_with("/*");
            let action = if is_comment {
                inside.find("*/").map(|end| (inside[..end].to_owned(), end))
            } else {
                self.action(inside)
            };
            let Some((action, length)) = action else { return done + inside };
            done.push_str(&action);
            rest = &inside[length..];
        }
        done + rest
    }

    pub(super) fn values(&mut self, value: &mut Value) {
        match value {
            Value::Object(fields) => fields.values_mut().for_each(|value| self.values(value)),
            Value::Array(items) => items.iter_mut().for_each(|value| self.values(value)),
            Value::String(text) => *text = self.text(text),
            _ => {}
        }
    }

    /// The action at the start of `text` as it is to be, and the length that it had up to its closing braces.
    fn action(&mut self, text: &str) -> Option<(String, usize)> {
        let is_in_word = |c: char| c.is_alphanumeric() || "_.$".contains(c);
        // For each open parenthesis, what has to follow the command in it.
        let (mut done, mut ends, mut at) = (String::new(), vec![""], 0);
        loop {
            let rest = &text[at..];
            let first = rest.chars().next()?;
            let is_last =
                rest.starts_with("}}") || first.is_whitespace() && rest[first.len_utf8()..].starts_with("-}}");
            if is_last || first == '|' || first == ')' {
                let spaces = done.split_off(done.trim_end().len());
                done.extend([ends.last_mut().map(std::mem::take).unwrap_or_default(), &spaces]);
            }
            let length = match first {
                _ if is_last => return Some((done, at)),
                '"' | '`' | '\'' => quoted_length(rest).unwrap_or(1),
                // In a YAML string, quotes are escaped.
                '\\' => rest.chars().take(2).map(char::len_utf8).sum(),
                _ if is_in_word(first) => rest.find(|c| !is_in_word(c))?,
                _ => first.len_utf8(),
            };
            let token = &rest[..length];
            match first {
                '(' => ends.push(""),
                ')' if ends.len() > 1 => drop(ends.pop()),
                _ => {}
            }
            let replaced = match first {
                '"' | '`' if self.is_template && token.contains("{{") => self.literal(token).map(|text| (text, "")),
                _ if is_in_word(first) => self.word(token, done.ends_with(')')),
                _ => None,
            };
            done.push_str(replaced.as_ref().map_or(token, |(start, _)| start));
            if let Some(((_, end), last)) = replaced.filter(|(_, end)| !end.is_empty()).zip(ends.last_mut()) {
                *last = end;
            }
            at += length;
        }
    }

    /// A string in a template may be passed to `tpl` too. Returns what to write in its place.
    fn literal(&mut self, quoted: &str) -> Option<String> {
        let text = &quoted[1..quoted.len() - 1];
        let new = Rewriter { is_template: false, uses: self.uses, ..*self }.text(text);
        // The replacements have backticks.
        (new != text).then(|| if quoted.starts_with('`') { Value::from(new).to_string() } else { format!("\"{new}\"") })
    }

    /// What to write in place of a function's name or a chain of fields, and what after its arguments.
    fn word(&mut self, word: &str, follows_parenthesis: bool) -> Option<(String, &'static str)> {
        let (name, fields) = word.split_at(word.find('.').unwrap_or(word.len()));
        self.uses.release |= word.split('.').any(is_about_release) || word.ends_with(".Release");
        self.uses.lookup |= word == "lookup";
        self.uses.clock |= name == "now" || word == "values";
        self.uses.chance |= is_replaced(name) || UNSTEADY.contains(&word) || word == "keys" && !self.is_template;
        self.uses.calls_in_data |= is_replaced(name) && !self.is_template;
        self.uses.apis |= word.contains(".APIVersions");
        let other = OTHERS.iter().find(|(other, _)| *other == word);
        match name {
            _ if self.pass == Pass::Unchanged => None,
            // Go gives the keys of a map in any order.
            "keys" if self.is_template => Some((word.to_owned(), " | sortAlpha")),
            _ if word.ends_with(".APIVersions.Has")
                && self.is_template
                && self.has_all_apis
                && !follows_parenthesis =>
            {
                Some(("hasKey (include `mooring.apis` 0 | fromJson)".to_owned(), ""))
            }
            _ if !self.pass.is_fixed() => None,
            "now" => Some((format!("{}{fields}", self.pass.clock()), "")),
            "uuidv4" => Some((UUID.to_owned(), "")),
            _ if WORDS.contains(&word) => Some((format!("include `mooring.{word}`"), "")),
            _ => other.map(|(_, end)| (format!("list `mooring.{word}`"), *end)),
        }
    }
}

fn is_replaced(name: &str) -> bool {
    WORDS.contains(&name) || ["now", "uuidv4"].contains(&name) || OTHERS.iter().any(|(other, _)| *other == name)
}

fn is_about_release(field: &str) -> bool {
    ["IsInstall", "IsUpgrade", "Revision"].contains(&field)
}

/// The length of the string at the start of `text`, with its quotes. Only one in backticks may have several lines.
fn quoted_length(text: &str) -> Option<usize> {
    let (quote, mut is_escaped) = (text.as_bytes()[0], false);
    let mut inside = text.bytes().skip(1).take_while(|byte| quote == b'`' || *byte != b'\n');
    let end = inside.position(|byte| {
        let was_escaped = std::mem::replace(&mut is_escaped, false);
        is_escaped = byte == b'\\' && quote != b'`' && !was_escaped;
        byte == quote && !was_escaped
    });
    end.map(|end| end + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(text: &str, pass: Pass, is_template: bool) -> (String, Uses) {
        let mut uses = Uses::default();
        (Rewriter { pass, is_template, has_all_apis: true, uses: &mut uses }.text(text), uses)
    }

    #[test]
    fn only_calls_are_replaced() {
        for (text, expected) in [
            ("{{ 12 | randAlpha }}", "{{ 12 | include `mooring.randAlpha` }}"),
            (
                r#"{{- print (htpasswd "a)" (lower .p)) | b64enc -}}"#,
                r#"{{- print (list `mooring.htpasswd` "a)" (lower .p) | include `mooring.salted`) | b64enc -}}"#,
            ),
            ("{{ bcrypt .p -}}", "{{ list `mooring.bcrypt` .p | include `mooring.salted` -}}"),
            ("{{ tpl `a\"{{ randAlpha 3 }}` . }}", r#"{{ tpl "a\"{{ include `mooring.randAlpha` 3 }}" . }}"#),
            ("{{ range keys .m }}", "{{ range keys .m | sortAlpha }}"),
            (
                r#"{{ if $.Capabilities.APIVersions.Has "v1" }}"#,
                r#"{{ if hasKey (include `mooring.apis` 0 | fromJson) "v1" }}"#,
            ),
        ] {
            assert_eq!(rewritten(text, Pass::Fixed, true).0, expected);
        }
        for text in ["now {{ .now }} {{ $now }} {{ .Values.keys }}", "{{/* don't call now */}}", "{{ now", "{{ \"é"] {
            assert_eq!(rewritten(text, Pass::Fixed, true).0, text);
        }
    }

    #[test]
    fn text_that_was_not_evaluated_is_restored_exactly() {
        let text = r#"a: "{{ htpasswd \"u\" .p }} {{ now.UTC }} {{ uuidv4 }} {{ (genCA .a 1).Cert }} {{ randAlpha 3 | upper }}""#;
        let (changed, uses) = rewritten(text, Pass::Fixed, false);
        assert!(changed != text && uses.calls_in_data && uses.clock);
        assert_eq!(restore(&changed, Pass::Fixed), text);
        assert_eq!(rewritten(text, Pass::Real, false).0, text);
    }
}

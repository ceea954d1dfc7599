//! Drift in the words in which people see it.

use std::fmt;

use jiff::Timestamp;
use mooring_api::{Change, DriftedField, DriftedObject, Time};
use serde_json::Value;

use crate::attribution::{Write, Writes};
use crate::fields::Difference;
use crate::id::ObjectId;
use crate::manifest::Manifest;
use crate::marks::Key;
use crate::mask::{MASKED, Mask};
use crate::text;

const FIELDS: usize = 20;
const VALUE_BYTES: usize = 160;
/// How much of a long value is shown before the first difference.
const LEAD_BYTES: usize = 30;
const PATH_BYTES: usize = 300;

/// One object's drift, with values masked and cut: safe to show anywhere.
#[derive(Clone, Debug, PartialEq)]
pub struct Drift(DriftedObject);

impl Drift {
    /// The object of `manifest` does not exist.
    pub fn missing(manifest: &Manifest, since: Timestamp) -> Self {
        Self(DriftedObject {
            object: manifest.id.to_ref(&manifest.api_version),
            change: Change::Missing,
            since: Time(since),
            user: None,
            fields: Vec::new(),
            more_fields: None,
            message: None,
            corrected_at: None,
        })
    }

    /// The object of `manifest` has these differences.
    pub fn modified(manifest: &Manifest, differences: &[Difference], mask: &Mask, since: Timestamp) -> Self {
        let field = |difference: &Difference| {
            let values = [&difference.desired, &difference.live].map(Option::as_ref);
            let [desired, live] = match manifest.id.kind.is_secret() {
                true => values.map(|value| value.map(|_| MASKED.to_owned())),
                false => excerpts(values, mask),
            };
            DriftedField {
                path: difference.path.show(mask, PATH_BYTES),
                desired,
                live,
                manager: difference.manager.as_deref().map(|manager| text::line(manager, 128)),
                user: None,
                time: difference.time.map(Time),
            }
        };
        Self(DriftedObject {
            change: Change::Modified,
            fields: differences.iter().take(FIELDS).map(field).collect(),
            more_fields: (differences.len() > FIELDS).then(|| (differences.len() - FIELDS) as u32),
            ..Self::missing(manifest, since).0
        })
    }

    /// Names the user behind each of the `differences` that this was made from, where one of `writes` explains it.
    pub fn name_users(&mut self, differences: &[Difference], live: &Value, writes: &Writes, key: &Key) {
        for (field, difference) in self.0.fields.iter_mut().zip(differences) {
            if let Some(write) = writes.of_difference(difference, live, key) {
                field.user = Some(write.user.clone());
                field.manager = field.manager.take().or(write.manager.clone());
                field.time = Timestamp::from_second(write.time.as_second()).ok().map(Time);
            }
        }
        self.name_latest_user();
    }

    /// Names the user who deleted the object.
    pub fn name_deleter(&mut self, write: Option<&Write>) {
        self.0.user = write.map(|write| write.user.clone());
    }

    fn name_latest_user(&mut self) {
        let named = self.0.fields.iter().filter(|field| field.user.is_some());
        self.0.user = named.max_by_key(|field| field.time.clone()).and_then(|field| field.user.clone());
    }

    /// Takes up again what an earlier run of the operator reported.
    pub fn from_status(object: DriftedObject) -> Self {
        Self(object)
    }

    /// The entry for `status.drift`.
    pub fn entry(&self) -> &DriftedObject {
        &self.0
    }

    /// Which object this is about.
    pub fn id(&self) -> ObjectId {
        (&self.0.object).into()
    }

    /// When it was first seen.
    pub fn since(&self) -> Timestamp {
        self.0.since.0
    }

    /// The tool behind the latest change, where one is recorded.
    pub fn manager(&self) -> Option<&str> {
        let attributed = self.0.fields.iter().filter(|field| field.manager.is_some());
        attributed.max_by_key(|field| field.time.clone()).and_then(|field| field.manager.as_deref())
    }

    /// This drift as the sequel to what was reported of the object `before`, and whether it has anything new.
    pub fn following(mut self, before: Option<Self>) -> (Self, bool) {
        let Some(Self(before)) = before else { return (self, true) };
        let mut is_news = self.0.change != before.change;
        for field in &mut self.0.fields {
            match before.fields.iter().find(|old| (&old.path, &old.live) == (&field.path, &field.live)) {
                Some(old) if field.user.is_some() => is_news |= (&field.user, &field.time) != (&old.user, &old.time),
                // A manager's time moves with each of its writes, and a correction that was begun erases its name.
                Some(old)
                    if field.manager.is_none()
                        || field.manager == old.manager && field.live.as_deref() != Some(MASKED) =>
                {
                    (field.manager, field.time) = (old.manager.clone(), old.time.clone());
                    field.user.clone_from(&old.user);
                }
                Some(old) if field.manager == old.manager && is_same_write(field, old) => field.clone_from(old),
                Some(old) => is_news |= field.live.as_deref() == Some(MASKED) && field.time != old.time,
                None => is_news = true,
            }
        }
        match self.0.change {
            Change::Missing if !is_news => self.0.user = self.0.user.or(before.user),
            Change::Missing => {}
            Change::Modified => self.name_latest_user(),
        }
        self.0.since = before.since;
        (self, is_news)
    }

    /// Masks more of its live values.
    pub fn mask(&mut self, mask: &Mask) {
        self.0.fields.iter_mut().filter_map(|field| field.live.as_mut()).for_each(|live| *live = mask.hide(live));
    }

    /// Says why the drift is left, or stops saying so.
    pub fn explain(&mut self, message: Option<String>) {
        self.0.message = message.map(|message| text::line(&message, 700));
    }

    /// The entry for `status.drift.corrected`.
    pub fn corrected(self, at: Timestamp) -> DriftedObject {
        DriftedObject { corrected_at: Some(Time(at)), message: None, ..self.0 }
    }

    /// The `ignore` rule that would leave these fields to whoever sets them.
    pub fn ignore_rule(&self) -> Option<String> {
        let object = &self.0.object;
        let paths = Value::from_iter(self.0.fields.iter().take(3).map(|field| field.path.as_str()));
        (!self.0.fields.is_empty()).then(|| format!("{{kind: {}, name: {}, paths: {paths}}}", object.kind, object.name))
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.change {
            Change::Missing => match &self.0.user {
                Some(user) => write!(f, "{} is missing: {user} deleted it", self.id()),
                None => write!(f, "{} is missing", self.id()),
            },
            Change::Modified => write!(f, "{}: {}", self.id(), text::list(self.0.fields.iter().map(tell), ", ", 600)),
        }
    }
}

/// Both values, masked and cut. If their starts would be the same, they begin shortly before the first difference.
fn excerpts(values: [Option<&Value>; 2], mask: &Mask) -> [Option<String>; 2] {
    let texts = values.map(|value| value.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
    let starts = texts.each_ref().map(|text| Some(mask.show(text.as_ref()?, VALUE_BYTES)));
    let common =
        |one: &str, other: &str| one.bytes().zip(other.bytes()).take_while(|(one, other)| one == other).count();
    match (&texts, &starts) {
        ([Some(desired), Some(live)], [Some(one), Some(other)])
            if (one.ends_with('…') || other.ends_with('…')) && common(one, other) > VALUE_BYTES / 2 =>
        {
            let whole = [desired, live].map(|text| mask.hide(text));
            let from = whole[0].floor_char_boundary(common(&whole[0], &whole[1]).saturating_sub(LEAD_BYTES));
            whole.map(|text| Some(text::line(&format!("…{}", &text[from..]), VALUE_BYTES)))
        }
        _ => starts,
    }
}

/// A masked value is known to be the same only by its time. The API server's may be a second before the webhook's.
fn is_same_write(field: &DriftedField, old: &DriftedField) -> bool {
    let times = field.time.as_ref().zip(old.time.as_ref());
    old.user.is_some() && times.is_some_and(|(stored, seen)| stored.0 <= seen.0)
}

fn tell(field: &DriftedField) -> String {
    let cut = |value: &str| text::line(if value.is_empty() { "\"\"" } else { value }, 80);
    let at = field.time.as_ref().map(|time| format!(" at {}", time.0)).unwrap_or_default();
    if let Some(user) = &field.user {
        let path = &field.path;
        let with = field.manager.as_ref().map(|manager| format!(" with {manager}")).unwrap_or_default();
        return match (field.desired.as_deref(), field.live.as_deref()) {
            (Some(MASKED), Some(MASKED)) => format!("{user} changed {path}{with}{at}"),
            (Some(desired), Some(live)) => {
                format!("{user} set {path} to {}{with}{at} (Git has {})", cut(live), cut(desired))
            }
            (None, Some(live)) => format!("{user} added {path} as {}{with}{at}", cut(live)),
            _ => format!("{user} removed {path}{with}{at}"),
        };
    }
    let what = match (field.desired.as_deref(), field.live.as_deref()) {
        (Some(MASKED), Some(MASKED)) => "was changed".to_owned(),
        (Some(desired), Some(live)) => format!("was changed from {} to {}", cut(desired), cut(live)),
        (None, Some(live)) => format!("was added as {}", cut(live)),
        _ => "was removed".to_owned(),
    };
    let by = field.manager.as_ref().map(|manager| format!(" by {manager}")).unwrap_or_default();
    format!("{} {what}{by}{at}", field.path)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fields::FieldPath;
    use crate::manifest::tests::manifest;

    fn drift(kind: &str, live: Value, mask: &Mask) -> Drift {
        let manifest =
            manifest(json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": "shop", "name": "a"}}));
        let difference = Difference {
            path: FieldPath::of(&["data", "colour"]),
            desired: Some(json!("blue")),
            live: Some(live),
            reordered: false,
            manager: Some("kubectl-edit".into()),
            time: "2030-01-01T00:00:00Z".parse().ok(),
        };
        Drift::modified(&manifest, &[difference], mask, Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn the_sentence_says_what_who_and_when() {
        assert_eq!(
            drift("ConfigMap", json!("red"), &Mask::default()).to_string(),
            "ConfigMap shop/a: data.colour was changed from blue to red by kubectl-edit at 2030-01-01T00:00:00Z"
        );
    }

    #[test]
    fn only_another_value_is_news_and_the_first_time_stays() {
        let seen = |live| drift("ConfigMap", json!(live), &Mask::default());
        let mut first = seen("red");
        first.0.since = Time(Timestamp::MIN);
        assert_eq!(seen("red").following(Some(first.clone())), (first.clone(), false));
        let (next, is_news) = seen("green").following(Some(first));
        assert_eq!((next.since(), is_news), (Timestamp::MIN, true));
    }

    #[test]
    fn a_long_value_is_shown_from_just_before_its_change() {
        let mut mask = Mask::default();
        mask.add("hunter2");
        let git: String = (0..50).map(|line| format!("é{line}: hunter2\n")).collect();
        let [desired, live] = excerpts([Some(&json!(git)), Some(&json!(git.replace("é30:", "é30 changed:")))], &mask);
        assert!(desired.as_ref().unwrap().contains(r"é29: ***\né30: ***"), "{desired:?}");
        assert!(live.as_ref().unwrap().contains(r"é29: ***\né30 changed: ***"), "{live:?}");
        assert!(live.unwrap().starts_with('…'));
    }

    #[test]
    fn a_secret_shows_its_keys_and_no_value_known_or_not() {
        let shown = format!("{:?}", drift("Secret", json!("never-seen"), &Mask::default()));
        assert!(shown.contains("data.colour") && !shown.contains("never-seen") && !shown.contains("blue"), "{shown}");
    }

    #[test]
    fn a_secret_value_in_another_kind_is_masked_and_a_long_one_cut() {
        let mut mask = Mask::default();
        mask.add("hunter2");
        let drift = drift("ConfigMap", json!(format!("db://me:hunter2@{}", "x".repeat(999))), &mask);
        let live = drift.entry().fields[0].live.as_ref().unwrap();
        assert!(live.starts_with("db://me:***@x") && live.len() <= VALUE_BYTES, "{live}");
    }
}

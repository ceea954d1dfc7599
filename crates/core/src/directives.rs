//! What an object's annotations say about when and how it is applied.

use mooring_api::names;
use serde_json::Value;

use crate::hooks::{self, Hook};
use crate::id::{GroupKind, ObjectId};
use crate::object::Object;
use crate::text;

/// One object's directives, in Mooring's spelling or that of Argo CD, Flux or Helm.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Directives {
    /// Its wave, if it names one.
    pub wave: Option<i32>,
    /// The objects that have to be healthy first.
    pub needs: Vec<ObjectId>,
    /// Whether it may be deleted and created to change an immutable field.
    pub replace: bool,
    /// Whether something that runs before it may install its kind.
    pub kind_may_be_missing: bool,
    /// When it runs, if it is a hook.
    pub hook: Option<Hook>,
}

/// When an object is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ApplyPolicy {
    /// Whenever it differs from Git.
    Always,
    /// When it is missing.
    Once,
    /// Never, and it is not pruned either.
    Never,
}

impl ApplyPolicy {
    /// Reads Mooring's spelling or, without that, those of Flux and Argo CD. The error names the annotation.
    pub fn of(object: &Value) -> Result<Self, String> {
        let says = |name, wanted| {
            let mut values = object.annotation(name).into_iter().chain(object.label(name));
            values.any(|text| text.trim().eq_ignore_ascii_case(wanted))
        };
        let flux = "kustomize.toolkit.fluxcd.io/ssa";
        match object.annotation(names::APPLY).or(object.label(names::APPLY)) {
            Some(_) if says(names::APPLY, "never") => Ok(Self::Never),
            Some(_) if says(names::APPLY, "once") => Ok(Self::Once),
            Some(_) if says(names::APPLY, "always") => Ok(Self::Always),
            Some(text) => Err(complaint(names::APPLY, text, "write once, never or always")),
            None if says(flux, "Ignore")
                || says("kustomize.toolkit.fluxcd.io/reconcile", "disabled")
                || hooks::is_skipped(object) =>
            {
                Ok(Self::Never)
            }
            None if says(flux, "IfNotPresent") => Ok(Self::Once),
            None => Ok(Self::Always),
        }
    }

    /// The label or annotation on `live` that would be `never` in Git, if `manifest` lacks it.
    pub fn never_by_hand(live: &Value, manifest: &Value) -> Option<&'static str> {
        let is_never = |(map, name): &(&str, &str)| {
            Self::of(&serde_json::json!({"metadata": {*map: {*name: live["metadata"][map][name]}}})) == Ok(Self::Never)
        };
        crate::prune::added_protection(live, manifest).into_iter().find(is_never).map(|(_, name)| name)
    }
}

/// Whether Argo CD's `sync-options` have this entry.
pub(crate) fn has_sync_option(object: &Value, wanted: &str) -> bool {
    entries(object, "argocd.argoproj.io/sync-options").any(|option| option.eq_ignore_ascii_case(wanted))
}

/// The entries of an annotation that is a list.
pub(crate) fn entries<'a>(object: &'a Value, name: &str) -> impl Iterator<Item = &'a str> {
    object.annotation(name).unwrap_or_default().split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

pub(crate) fn complaint(name: &str, value: &str, advice: &str) -> String {
    format!("{name} has \"{}\"; {advice}", text::line(value, 200))
}

impl Directives {
    /// Those of an object without any.
    pub fn none() -> &'static Self {
        static NONE: Directives =
            Directives { wave: None, needs: Vec::new(), replace: false, kind_may_be_missing: false, hook: None };
        &NONE
    }

    /// Reads them. The error names the annotation.
    pub fn of(object: &Value) -> Result<Self, String> {
        let hook = Hook::of(object)?;
        let named = [names::WAVE, "argocd.argoproj.io/sync-wave"]
            .into_iter()
            .find_map(|name| Some((name, object.annotation(name)?)));
        let wave =
            named.map(|(name, text)| text.trim().parse().map_err(|_| complaint(name, text, "write a whole number")));
        // Helm takes a weight that it cannot read for 0, and a chart's users cannot mend it.
        let weight = object
            .annotation("helm.sh/hook-weight")
            .filter(|_| hook.is_some())
            .and_then(|text| text.trim().parse().ok());
        let needs: Vec<_> = entries(object, names::DEPENDS_ON).map(reference).collect::<Result<_, _>>()?;
        let is_enabled = |text: &str| text.trim().eq_ignore_ascii_case("enabled");
        let flux = "kustomize.toolkit.fluxcd.io/force";
        let replace = match object.annotation(names::REPLACE) {
            Some(text) if is_enabled(text) || text.trim().eq_ignore_ascii_case("disabled") => is_enabled(text),
            Some(text) => return Err(complaint(names::REPLACE, text, "write enabled or disabled")),
            None => {
                object.annotation(flux).or(object.label(flux)).is_some_and(is_enabled)
                    || has_sync_option(object, "Force=true")
            }
        };
        Ok(Self {
            wave: wave.transpose()?.or(weight),
            kind_may_be_missing: !needs.is_empty() || has_sync_option(object, "SkipDryRunOnMissingResource=true"),
            needs,
            replace,
            hook,
        })
    }
}

fn reference(text: &str) -> Result<ObjectId, String> {
    match text.split('/').collect::<Vec<_>>()[..] {
        [group, "namespaces", namespace, kind, name] => Ok(ObjectId::new(GroupKind::new(group, kind), namespace, name)),
        [group, kind, name] => Ok(ObjectId::new(GroupKind::new(group, kind), "", name)),
        _ => Err(complaint(
            names::DEPENDS_ON,
            text,
            "write GROUP/namespaces/NAMESPACE/KIND/NAME or GROUP/KIND/NAME, where the core group is empty",
        )),
    }
}

/// How `config.kubernetes.io/depends-on` names an object.
pub fn reference_to(ObjectId { kind, namespace, name }: &ObjectId) -> String {
    match &**namespace {
        "" => format!("{}/{}/{name}", kind.group, kind.kind),
        _ => format!("{}/namespaces/{namespace}/{}/{name}", kind.group, kind.kind),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(annotations: Value) -> Result<Directives, String> {
        Directives::of(&json!({"metadata": {"annotations": annotations}}))
    }

    #[test]
    fn moorings_wave_wins_and_a_weight_counts_only_on_a_hook() {
        let wave = |annotations| read(annotations).unwrap().wave;
        assert_eq!(wave(json!({"mooring.dev/wave": " -2", "argocd.argoproj.io/sync-wave": "7"})), Some(-2));
        assert_eq!(wave(json!({"helm.sh/hook-weight": "3"})), None);
        assert_eq!(wave(json!({"helm.sh/hook-weight": "3", "helm.sh/hook": "pre-install"})), Some(3));
    }

    #[test]
    fn references_read_back_as_they_are_written() {
        let text = "apps/namespaces/shop/Deployment/web,\n /Namespace/shop,";
        let needs = read(json!({names::DEPENDS_ON: text})).unwrap().needs;
        assert_eq!(
            Vec::from_iter(needs.iter().map(reference_to)),
            ["apps/namespaces/shop/Deployment/web", "/Namespace/shop"]
        );
    }

    #[test]
    fn a_value_that_means_nothing_is_named() {
        for (name, value) in [
            (names::WAVE, "1.5"),
            (names::DEPENDS_ON, "Deployment/web"),
            (names::REPLACE, "true"),
            ("argocd.argoproj.io/hook", "presync"),
        ] {
            assert!(read(json!({name: value})).unwrap_err().starts_with(&format!("{name} has \"{value}\"; ")));
        }
    }

    #[test]
    fn each_tools_spelling_of_the_apply_policy_is_read_and_moorings_wins() {
        let policy = |annotations| ApplyPolicy::of(&json!({"metadata": {"annotations": annotations}}));
        let flux = "kustomize.toolkit.fluxcd.io/ssa";
        assert_eq!(policy(json!({flux: "ifnotpresent"})), Ok(ApplyPolicy::Once));
        assert_eq!(policy(json!({flux: "Merge"})), Ok(ApplyPolicy::Always));
        assert_eq!(policy(json!({flux: "Ignore"})), Ok(ApplyPolicy::Never));
        assert_eq!(policy(json!({"kustomize.toolkit.fluxcd.io/reconcile": "disabled"})), Ok(ApplyPolicy::Never));
        assert_eq!(policy(json!({"argocd.argoproj.io/hook": "Skip"})), Ok(ApplyPolicy::Never));
        assert_eq!(policy(json!({flux: "Ignore", names::APPLY: "once"})), Ok(ApplyPolicy::Once));
        assert!(policy(json!({names::APPLY: "no"})).unwrap_err().ends_with("write once, never or always"));
    }
}

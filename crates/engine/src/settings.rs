//! A GitSource's spec, checked and with its defaults filled in.

use std::sync::Arc;
use std::time::Duration;

use mooring_api::{GitRef, GitSourceSpec, Reason, parse_interval};
use mooring_core::conditions::Finding;
use mooring_core::drift::IgnoreRules;
use mooring_core::health::HealthChecks;
use mooring_core::id::SourceId;
use mooring_git::{Signers, Wanted};
use mooring_render::{Options, Supplies};

/// Everything besides the commit that determines a source's rendered objects.
#[derive(Clone, PartialEq)]
pub struct Inputs {
    pub(crate) render: Options,
    pub(crate) supplies: Arc<Supplies>,
    pub(crate) allow_empty: bool,
    pub(crate) submodules: bool,
    pub(crate) signers: Option<Arc<Signers>>,
    /// The ServiceAccount that Helm's `lookup` reads as. A different one may see different objects.
    reader: Option<String>,
}

impl Inputs {
    /// A copy of these inputs, with the values and signing keys that were read from the spec's references.
    pub fn with(&self, supplies: Arc<Supplies>, signers: Option<Arc<Signers>>) -> Self {
        Self { supplies, signers, ..self.clone() }
    }

    /// True if both come from the same spec, even if the referenced Secrets and ConfigMaps differ.
    pub fn has_spec_of(&self, other: &Self) -> bool {
        *self == other.with(self.supplies.clone(), self.signers.clone())
    }
}

/// A source's validated spec.
#[derive(Clone)]
pub struct Settings {
    /// The ref to follow.
    pub wanted: Wanted,
    /// How often to poll the ref.
    pub interval: Duration,
    /// How long a revision may take to become healthy.
    pub timeout: Duration,
    /// Custom health checks, by kind.
    pub health_checks: HealthChecks,
    /// The options and values for rendering.
    pub inputs: Inputs,
    /// The ServiceAccount to impersonate. `None` to use the operator's own identity.
    pub account: Option<String>,
    pub(crate) ignore: IgnoreRules,
    pub(crate) adopt: bool,
    pub(crate) create_namespace: bool,
}

impl Settings {
    /// The same settings without impersonation, so that requests use the caller's own identity.
    pub fn for_the_caller(self) -> Self {
        Self { account: None, ..self }
    }

    /// Validates what the CRD's schema cannot, and fills in the defaults.
    pub fn new(source: &SourceId, spec: &GitSourceSpec, operator_namespace: &str) -> Result<Self, Finding> {
        let invalid = |message: String| Finding::new(Reason::InvalidSpec, message);
        let is_tenant = &*source.namespace != operator_namespace;
        let account = spec.service_account_name.clone().or_else(|| is_tenant.then(|| "default".to_owned()));
        let mut namespaces = spec.depends_on.iter().flat_map(|dependency| &dependency.namespace);
        if let Some(other) =
            namespaces.find(|other| ![&*source.namespace, operator_namespace].contains(&other.as_str()))
        {
            return Err(invalid(format!(
                "spec.dependsOn names the namespace {other}; only its own and {operator_namespace} can be named"
            )));
        }
        let mut helm = spec.helm.clone().unwrap_or_default();
        helm.release_name.get_or_insert_with(|| source.name.to_string());
        let reader = if helm.lookup { account.clone() } else { None };
        let render = Options {
            path: spec.path.clone().unwrap_or_default(),
            include: spec.include.clone(),
            exclude: spec.exclude.clone(),
            renderer: spec.renderer,
            namespace: spec.default_namespace.clone().unwrap_or_else(|| source.namespace.to_string()),
            helm,
            jsonnet: spec.jsonnet.clone().unwrap_or_default(),
        };
        Ok(Self {
            wanted: wanted(spec.git_ref.clone().unwrap_or_default())
                .map_err(|cause| invalid(format!("spec.ref.semver: {cause}")))?,
            interval: parse_interval(&spec.interval)
                .ok_or_else(|| invalid("spec.interval must be a duration of 1s or more".into()))?,
            timeout: parse_interval(&spec.timeout)
                .ok_or_else(|| invalid("spec.timeout must be a duration of 1s or more".into()))?,
            health_checks: HealthChecks::new(&spec.health_checks).map_err(invalid)?,
            inputs: Inputs {
                render,
                supplies: Arc::default(),
                allow_empty: spec.allow_empty,
                submodules: spec.submodules,
                signers: None,
                reader,
            },
            account,
            ignore: IgnoreRules::new(&spec.ignore).map_err(invalid)?,
            adopt: spec.adopt,
            create_namespace: spec.create_namespace,
        })
    }
}

fn wanted(GitRef { branch, tag, semver, commit, .. }: GitRef) -> Result<Wanted, String> {
    let range = semver.map(|range| range.parse()).transpose()?.map(Wanted::Semver);
    Ok(commit
        .map(Wanted::Commit)
        .or(range)
        .or(tag.map(Wanted::Tag))
        .or(branch.map(Wanted::Branch))
        .unwrap_or(Wanted::DefaultBranch))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_source_beside_the_operator_that_names_no_account_acts_as_the_operator() {
        let account = |namespace, name: Option<&str>| {
            let spec = serde_json::from_value(json!({"url": "u", "serviceAccountName": name})).unwrap();
            Settings::new(&SourceId::new(namespace, "shop"), &spec, "mooring-system").unwrap().account
        };
        assert_eq!(account("mooring-system", None), None);
        assert_eq!(account("mooring-system", Some("deployer")).unwrap(), "deployer");
        assert_eq!(account("team", None).unwrap(), "default");
    }
}

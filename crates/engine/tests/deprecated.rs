//! Code that was written against released names still compiles, and does the same.
#![allow(deprecated)]

use std::collections::HashSet;
use std::sync::Arc;

use mooring_api::{GitSourceStatus, Occasion};
use mooring_cluster::{ApiError, Cluster, Resource};
use mooring_core::directives::Directives;
use mooring_core::health::{self, Ailment};
use mooring_core::hooks::{self, Step};
use mooring_core::id::ObjectId;
use mooring_core::manifest::Manifest;
use mooring_core::prune::Published;
use mooring_core::sighting::{Detail, Fingerprint, Sighting};
use mooring_engine::{
    Agent, Facts, Fate, Files, Inputs, Leftover, Problem, Question, Target, Verdict, Workbench, lean,
};
use mooring_git::Remote;
use mooring_render::Rendered;
use serde_json::{Value, json};

fn claim() -> Leftover {
    let resource = Resource::well_known("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
    Leftover { id: ObjectId::new(resource.kind.clone(), "shop", "data"), resource }
}

#[test]
fn a_sighting_has_an_ailment_and_a_fingerprint_that_ignores_status() {
    let kind = claim().id.kind;
    let in_phase = |phase: &str| json!({"metadata": {"name": "data"}, "status": {"phase": phase}});
    let lost = Sighting::of(&kind, &in_phase("Lost"), Detail::Whole);
    let ailment: Ailment = health::assess(&kind, &in_phase("Lost")).unwrap_err();
    assert_eq!(lost.ailment.unwrap().message, ailment.message);
    let bound: Fingerprint = Sighting::of(&kind, &in_phase("Bound"), Detail::Whole).fingerprint;
    assert_eq!(lost.fingerprint, bound);
}

#[test]
fn a_mass_deletion_is_more_than_ten_objects_and_more_than_half() {
    for (objects, deletions, expected) in [(10, 10, false), (11, 11, true), (22, 11, false), (21, 11, true)] {
        let mut status = GitSourceStatus::default();
        status.objects = Some(objects);
        assert_eq!(Published::new(&status).is_mass(&claim().id, deletions), expected, "{deletions} of {objects}");
    }
}

#[test]
fn a_fate_has_the_directives_of_its_object() {
    let mut directives = Directives::none().clone();
    directives.replace = true;
    let doomed = Fate::Doomed { guard: None, uid: "1".into(), version: "2".into(), directives: directives.clone() };
    for fate in [doomed, Fate::Going(directives.clone())] {
        assert_eq!(fate.directives(), &directives);
    }
    for fate in [Fate::Settled, Fate::Kept("it is shared".into())] {
        assert_eq!(fate.directives(), Directives::none());
    }
}

/// Most of these need a cluster or a repository, so only the compiler checks them, against the released signatures.
#[expect(dead_code)]
async fn signatures(
    agent: &Agent,
    cluster: &Cluster,
    target: &Target,
    question: Question<'_>,
    owners: &HashSet<String>,
) {
    let _ = |all: &[Arc<Manifest>], failed: Option<&Step>| -> Vec<Step> {
        hooks::aftermath(all, Occasion::Upgrade, failed)
    };
    let _ = |workbench: &Workbench, files: Files, remote: &Remote, inputs: &Inputs, facts: Facts| {
        let _: Result<Rendered, String> = workbench.render_here(files, remote, inputs, facts);
    };
    let claim = claim();
    let _: Result<Verdict, Problem> = agent.judge(question).await;
    let _: Result<Fate, ApiError> = agent.fate(&claim, Some(target), owners).await;
    let _: Result<bool, ApiError> = agent.delete(&claim, Fate::Settled, Some(target), owners).await;
    let _: Result<Value, ApiError> = lean(cluster, &claim.resource, &claim.id, &Value::Null).await;
    let _: bool = target.touches(agent, "main", vec!["apps".to_owned()]).await;
}

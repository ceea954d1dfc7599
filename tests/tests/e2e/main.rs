//! The built operator against a real control plane and a real Git server.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod alerts;
mod apply;
mod chart;
mod credentials;
mod dependencies;
mod drift_cases;
mod drift_random;
mod faults;
mod fetch;
mod health;
mod hooks;
mod manifests;
mod modes;
mod monorepo;
mod moves;
mod outages;
mod ownership;
mod prune;
mod remote_inputs;
mod render_cases;
mod rendering;
mod restart;
mod rollback;
mod secrets;
mod shared_fields;
mod signatures;
mod teardown;
mod tenants;
mod waves;
mod webhooks;
mod yaml;

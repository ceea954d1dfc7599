//! Plain requests to the API server. Polling by kubectl would take more CPU than all that is tested.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value;
use tokio::runtime::Runtime;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// A blocking client.
#[derive(Clone)]
pub struct Api(kube::Client);

impl Api {
    /// A client with connections of its own, if the file can be read.
    pub fn connect(kubeconfig: &Path) -> Option<Self> {
        RUNTIME.block_on(async {
            let file = kube::config::Kubeconfig::read_from(kubeconfig).ok()?;
            let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.ok()?;
            (config.default_retry, config.proxy_url) = (false, None);
            config.try_into().ok().map(Self)
        })
    }

    /// Sends a request, and returns the answer's body or the failure's.
    pub fn send(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Result<Value, String> {
        let request = http::Request::builder().method(method).uri(path).header("Content-Type", content_type);
        let request = request.body(if body.is_null() { Vec::new() } else { body.to_string().into_bytes() }).unwrap();
        let answer = RUNTIME
            .block_on(async { tokio::time::timeout(Duration::from_secs(30), self.0.request_text(request)).await });
        let text = answer.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?;
        Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    /// What is at `path`; null if nothing is, or the server does not answer.
    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, "application/json", &Value::Null).unwrap_or_default()
    }

    /// The items of the list at `path`.
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.get(path)["items"].as_array().cloned().unwrap_or_default()
    }

    /// Sends a merge patch as the field manager `manager`.
    pub fn merge(&self, path: &str, manager: &str, patch: &Value) -> Result<Value, String> {
        self.send("PATCH", &format!("{path}?fieldManager={manager}"), "application/merge-patch+json", patch)
    }

    /// Creates an object in the collection at `path`.
    #[track_caller]
    pub fn create(&self, path: &str, object: &Value) -> Value {
        self.send("POST", &format!("{path}?fieldManager=kubectl-create"), "application/json", object).unwrap()
    }

    /// Deletes what is at `path`.
    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.send("DELETE", path, "application/json", &Value::Null).unwrap();
    }
}

//! The chart installed by Helm, and the operator run as its Pod would be. No kubelet is involved: bubblewrap makes the
//! root, which takes root or user namespaces.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{ControlPlane, Operator, World, tools, until};

/// Small, so that a test can fill it.
const CACHE_BYTES: usize = 64 << 20;
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

impl World {
    /// Installs the packaged chart, away from the checkout, with these `--set` values. `namespaces` are made first.
    pub fn installed(values: &str, namespaces: &[&str]) -> Self {
        let plane = ControlPlane::start();
        for name in namespaces.iter().chain([&Self::NAMESPACE]) {
            let labels = json!({"pod-security.kubernetes.io/enforce": if *name == Self::NAMESPACE { "restricted" } else { "privileged" }});
            plane.api.create("/api/v1/namespaces", &json!({"metadata": {"name": name, "labels": labels}}));
        }
        let helm = |arguments: &[&str]| {
            tools::output(plane.command("helm").args(arguments).current_dir(plane.sandbox.path("")), "")
        };
        helm(&["package", tools::root().join("charts/mooring").to_str().unwrap()]);
        let (chart, host) = (
            format!("mooring-{}.tgz", env!("CARGO_PKG_VERSION")),
            format!("127.95.{}.{}", fastrand::u8(..), fastrand::u8(1..255)),
        );
        helm(&[
            "install",
            "mooring",
            &chart,
            "-n",
            Self::NAMESPACE,
            "--set",
            &format!("operator.listenAddress={host},{values}"),
        ]);
        let pods = format!("/api/v1/namespaces/{}/pods", Self::NAMESPACE);
        let pod = until("the Pod to be admitted", || plane.api.list(&pods), |pods| !pods.is_empty()).remove(0);
        let arguments = confinement(&plane, &pod["spec"]);
        let command = move || {
            let mut command = tools::command("bwrap");
            command.args(&arguments);
            command
        };
        Self::around(Operator::by(plane.sandbox.clone(), "operator", format!("{host}:8080"), command), plane)
    }

    /// A path as the installed operator sees it.
    pub fn in_pod(&self, path: &str) -> PathBuf {
        Path::new(&self.pod_process()).join("root").join(path.trim_start_matches('/'))
    }

    /// The installed operator's folder in `/proc`.
    pub fn pod_process(&self) -> String {
        let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.operator.id())).unwrap();
        format!("/proc/{}", children.trim())
    }
}

/// bubblewrap's arguments for the Pod's container: the image's programs and the system's libraries, and no more.
fn confinement(plane: &ControlPlane, spec: &Value) -> Vec<String> {
    let (container, user, sandbox) = (&spec["containers"][0], &spec["securityContext"], &plane.sandbox);
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
    let token = plane.kubectl(&format!("create token {} -n {}", text(&spec["serviceAccountName"]), World::NAMESPACE));
    sandbox.write("account/token", token.trim());
    sandbox.write("account/namespace", World::NAMESPACE);
    sandbox.write("account/ca.crt", std::fs::read(sandbox.path("certs/apiserver.crt")).unwrap());
    let server = plane.kubectl("config view -o jsonpath={.clusters[0].cluster.server}");
    let mut arguments = format!(
        "--unshare-user --uid {} --gid {} --cap-drop ALL --die-with-parent --clearenv --dev /dev --bind /proc /proc \
         --setenv PATH /usr/local/bin --setenv HOME / --setenv KUBERNETES_SERVICE_HOST 127.0.0.1 --setenv KUBERNETES_SERVICE_PORT {}",
        user["runAsUser"],
        user["runAsGroup"],
        server.rsplit(':').next().unwrap()
    );
    for shared in ["/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ssl", "/etc/ld.so.cache"] {
        arguments += &format!(" --ro-bind-try {shared} {shared}");
    }
    for mount in container["volumeMounts"].as_array().unwrap().iter().filter(|mount| mount["mountPath"] != ACCOUNT) {
        arguments += &format!(" --size {CACHE_BYTES} --tmpfs {}", text(&mount["mountPath"]));
    }
    let mut arguments: Vec<String> = arguments.split_whitespace().map(Into::into).collect();
    let mut bind = |from: &Path, to: String| arguments.extend(["--ro-bind".to_owned(), from.display().to_string(), to]);
    bind(&sandbox.path("account"), ACCOUNT.to_owned());
    bind(tools::mooring().get_program().as_ref(), "/usr/local/bin/mooring".to_owned());
    ["helm", "kustomize", "sops"]
        .into_iter()
        .for_each(|name| bind(&tools::find(name).unwrap(), format!("/usr/local/bin/{name}")));
    for variable in container["env"].as_array().into_iter().flatten() {
        arguments.extend(["--setenv".to_owned(), text(&variable["name"]), text(&variable["value"])]);
    }
    arguments.extend(["--remount-ro", "/", "--chdir", "/", "/usr/local/bin/mooring"].map(Into::into));
    arguments.into_iter().chain(container["args"].as_array().unwrap().iter().map(text)).collect()
}

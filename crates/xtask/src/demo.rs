//! The main job, shown on a real control plane.

use mooring_tests::{Page, Source, World};
use serde_json::json;

const WEB: &str = include_str!("../../../deploy/examples/shop/web.yaml");
const SETTINGS: &str = include_str!("../../../deploy/examples/shop/settings.yaml");

pub(crate) fn run(keep: bool) -> anyhow::Result<()> {
    step("Starting etcd, kube-apiserver, kube-controller-manager, a Git server and the operator, on loopback");
    println!("No container runs: a stand-in node marks Pods ready.");
    let world = World::start("");
    let shop = world.source("shop");
    let repository = &shop.repository;

    step("1. A GitSource syncs a repository");
    let revision = repository.write("web.yaml", WEB).write("settings.yaml", SETTINGS).commit();
    shop.create(json!({}));
    ready_at(&shop, &revision);
    show(&world, "get gitsources -n mooring-system");
    show(&world, "get deployments,services,configmaps -n shop -l mooring.dev/source");

    step("2. A push changes the image");
    ready_at(&shop, &repository.write("web.yaml", WEB.replace("nginx:1.28", "nginx:1.29")).commit());
    show(&world, "get deployment web -n shop -o custom-columns=NAME:.metadata.name,IMAGE:..image");

    step("3. Someone changes the cluster by hand, and Mooring puts it back");
    show(&world, "set env deployment/web -n shop DEBUG=1");
    shop.corrected(1);
    println!("Event {}", shop.event("DriftDetected"));
    println!("Event {}", shop.event("DriftCorrected"));
    show(&world, "set env deployment/web -n shop --list");

    step("4. A file leaves Git, and its object is pruned");
    ready_at(&shop, &repository.remove("settings.yaml").commit());
    println!("Event {}", shop.event("Pruned"));
    show(&world, "get deployments,services,configmaps -n shop -l mooring.dev/source");

    if keep {
        let page = Page::start(&mut shop.command("ui"));
        step(&format!("Still running. The page is at {}", page.url));
        println!("In another terminal, try:");
        let kubectl = mooring_tests::tools::find("kubectl").unwrap_or_default();
        println!("  export KUBECONFIG={}", world.plane.kubeconfig().display());
        println!("  alias kubectl={}", kubectl.display());
        println!("  alias mooring={}", mooring_tests::tools::mooring().get_program().display());
        println!("  kubectl delete service web -n shop");
        println!("  mooring status mooring-system/shop");
        println!("  kubectl describe gitsource shop -n mooring-system");
        println!("  cd {}  # edit and commit; no push is needed", repository.folder().display());
        println!("  curl -s http://{}/metrics | grep drift", world.operator.address);
        println!("  tail -f {}", world.plane.sandbox.path("operator.log").display());
        println!("\nPress Enter or Ctrl-C to stop and clean up.");
        // Without a terminal the input ends at once, and only a signal stops the demo.
        if std::io::stdin().read_line(&mut String::new())? == 0 {
            loop {
                std::thread::park();
            }
        }
    }
    step("Cleaning up");
    Ok(())
}

fn ready_at(source: &Source, revision: &str) {
    source.wait("the rollout", |status| status.0["syncedRevision"] == revision && status.is("Ready", "True"));
}

fn step(title: &str) {
    println!("\n== {title}");
}

fn show(world: &World, arguments: &str) {
    print!("$ kubectl {arguments}\n{}", world.plane.kubectl(arguments));
}

//! The coordinator's pages, in a real browser.

use crate::{
    browser::{Browser, Scheme},
    farm::{FARM, held_client, project, worker},
    history::{SUBJECT, program, save},
    project::Project,
    pushes::coordinator,
};

/// A browser that has given its password.
fn signed_in(project: &Project, url: &str) -> Browser {
    let status = |more| {
        project
            .shell(&format!("curl -so /dev/null --noproxy '*' -w '%{{http_code}}' {more} {url}/"))
    };
    assert_eq!(
        [status(""), status("-u :$(cat ../coordinator/credentials/work.token)")],
        ["401", "403"]
    );
    let (browser, token) =
        (Browser::start(), project.shell("cat ../coordinator/credentials/read.token"));
    browser.open(&url.replace("://", &format!("://reader:{}@", token.trim())));
    browser.open(&format!("{url}/"));
    browser
}

#[test]
fn a_live_investigation_turns_into_its_report() {
    let project = project();
    let (_coordinator, url) = coordinator(&project, "");
    let browser = signed_in(&project, &url);
    assert!(browser.text("#running").contains("Nothing is running"));
    let _worker = worker(&project, "worker", "--label '<b>big'");
    let client = held_client(&project, &format!("--farm {FARM}"));
    browser.wait_for("#running", "ends: first runs");
    assert!(browser.text("#workers").contains("<b>big"));
    browser.screenshot("dashboard");
    browser.resize(375, 700);
    assert_eq!(browser.run("return document.documentElement.scrollWidth <= innerWidth"), true);
    browser.run("setTimeout(() => document.querySelector('#running a').click())");
    browser.wait_for("#state", "running");
    project.shell("rm ../hold");
    client.finish().json(0);
    browser.wait_for("main:not([data-live])", "hot.c");
    browser.open(&format!("{url}/"));
    assert!(browser.text("#past").contains("found"));
    browser.assert_clean();
}

#[test]
fn a_watched_benchmark_has_a_history_that_leads_to_its_culprit() {
    let project = program("");
    let (_coordinator, url) = coordinator(&project, "");
    let _worker = worker(&project, "worker", "");
    save(&project, "Same");
    project.write("data.c", "char data[999] = {1};");
    let larger = save(&project, SUBJECT);
    let watch = format!("watch --once --repo . --since start --metric size --farm {FARM}");
    assert_eq!(project.perfsect(&watch).status, 0);
    let browser = signed_in(&project, &url);
    assert!(browser.text("#watches").contains("1 open"));
    browser.open(&format!(
        "{url}/{}",
        browser
            .run("return document.querySelector('#watches a').getAttribute('href')")
            .as_str()
            .unwrap()
    ));
    browser.prefer(Scheme::Dark);
    browser.screenshot("watch");
    assert_eq!(browser.texts(".series circle").len(), 3);
    assert_eq!(browser.run("return document.querySelectorAll('img').length"), 0);
    assert!(browser.texts(".series circle")[2].contains("<img src=x>"));
    assert!(browser.text("table").contains(&format!("The culprit is {}", &larger[..12])));
    browser.click("table a");
    browser.wait_for("main:not([data-live])", "<img src=x>");
    browser.assert_clean();
}

//! The pages that investigations and dumps write, in a real browser.

use crate::{browser::Browser, project::Project};

#[test]
fn a_comparison_has_a_page() {
    let project = Project::new(&[]);
    let arguments = r"compare --out ../out --metric 'output:(\d+)' 'echo 10' 'echo 15'";
    assert_eq!(project.perfsect(arguments).status, 0);
    let browser = Browser::start();
    browser.open_file(&project.beside("out/report.html"));
    assert!(browser.text("h1").contains("echo 15 is worse than echo 10"));
    browser.assert_clean();
}

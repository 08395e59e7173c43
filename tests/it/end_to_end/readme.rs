use crate::support::process::run_bash_script;
use crate::support::{PASSWORD, Server};
use tempfile::TempDir;

/// Pages with a walk-through, in execution order: each depends on the previous page's state.
const PAGES: [&str; 2] =
    [include_str!("../../../README.md"), include_str!("../../../docs/rollouts.md")];

/// Concatenates the code blocks tagged `language` from the walk-through sections of `PAGES`.
fn extract_code_blocks(language: &str) -> String {
    let fenced = PAGES.iter().flat_map(|page| {
        let (_, rest) = page.split_once("\n## Walk-through\n").unwrap();
        rest.split("\n## ").next().unwrap().split("```").skip(1).step_by(2)
    });
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
#[ignore = "needs bash, curl and jq"]
fn walkthrough_output_matches_documentation() {
    let (server, directory) = (Server::start_binary(), TempDir::new().unwrap());
    let script = extract_code_blocks("sh").replace("http://127.0.0.1:8080", &server.url);
    assert!(script.contains(&server.url));

    let output = run_bash_script(directory.path(), &[("PASSWORD", PASSWORD)], &script);

    assert_eq!(output, extract_code_blocks("text"));
    let finished =
        server.api.get_with_query("/actions", &[("q", "status==finished;retryCount==1")]);
    assert_eq!(finished.assert_status(200)["total"], 1);
}

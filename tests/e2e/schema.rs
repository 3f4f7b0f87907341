//! `nodeseal schema`, and the reference page that it generates.

use std::fs;

use nodeseal_tests::{Scratch, nodeseal, paths, run};
use serde_json::Value;

#[tokio::test]
async fn the_committed_reference_is_what_the_types_say() {
    let page = "docs/configuration-reference.md";
    let generated = run(&nodeseal(&["schema", "--markdown"])).await.success();
    assert!(
        fs::read_to_string(paths::source(page)).unwrap() == generated,
        "{page} is stale; run: ./dev build && target/release/nodeseal schema --markdown > {page}"
    );
    let unexplained =
        generated.lines().filter(|row| row.ends_with("|  |  |") || row.ends_with("| required |  |"));
    assert_eq!(Vec::from_iter(unexplained), [""; 0], "these keys need a doc comment");
}

#[tokio::test]
async fn init_points_editors_at_a_schema_to_which_plugins_add_their_settings() {
    let dir = Scratch::new("schema");
    run(nodeseal(&["init", "--profile", "azure"]).arg(dir.path())).await.success();
    assert!(dir.read("nodeseal.yaml").starts_with("# yaml-language-server: $schema=nodeseal.schema.json\n"));
    let written: Value = serde_json::from_str(&dir.read("nodeseal.schema.json")).unwrap();
    assert_eq!(written["required"][0], "cluster");
    assert_eq!(written["additionalProperties"], false);
    assert_eq!(written["definitions"]["JoinConfig"]["properties"]["listen"]["default"], "0.0.0.0:3988");

    let printed = run(nodeseal(&["schema", "-c", "nodeseal.yaml"]).current_dir(dir.path())).await.success();
    let schema: Value = serde_json::from_str(&printed).unwrap();
    let follow = |reference: &str| schema.pointer(&reference[1..]).expect(reference);
    let mut rules = schema["definitions"]["PluginConfig"]["allOf"].as_array().unwrap().iter();
    let azure = rules.find(|rule| rule["if"]["properties"]["plugin"]["const"] == "builtin:azure").unwrap();
    let settings = follow(azure["then"]["properties"]["settings"]["$ref"].as_str().unwrap());
    assert!(settings["properties"]["resourceGroup"].is_object(), "{settings}");
    for rest in printed.split(r#""$ref": ""#).skip(1) {
        follow(rest.split('"').next().unwrap());
    }
}

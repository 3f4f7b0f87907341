//! Trimming an object for a cache. An input is dotted paths, a line break and the object.

use nodeseal_cluster::Fields;
use serde_json::Value;

use crate::{Target, seeds};

pub(crate) const TARGET: Target = Target {
    check,
    seeds: || {
        seeds(&[
            "spec status.conditions.type\n{\"metadata\":{\"name\":\"a\",\"x\":1},\"spec\":{\"a\":[]},\
             \"status\":{\"conditions\":[{\"type\":\"Ready\",\"b\":null}]}}",
            "a.b a.\"\n {\"\\u0061\": [[{\"b\": -1.5e3, \"c\": true}], {\"\\\"\": \"\\n\"}, 1]}",
        ])
    },
};

/// Each path leads to the same value before and after, and a second trim changes nothing.
fn check(input: &[u8]) {
    let Some((paths, json)) = str::from_utf8(input).ok().and_then(|it| it.split_once('\n')) else { return };
    let fields = Fields::new(paths.split(' '));
    let trimmed = fields.trim(json);
    let Ok(object) = serde_json::from_str::<Value>(json) else { return };
    let trimmed = trimmed.unwrap();
    assert_eq!(fields.trim(&trimmed).unwrap(), trimmed);
    let trimmed = serde_json::from_str(&trimmed).unwrap();
    for path in paths.split(' ').map(|path| Vec::from_iter(path.split('.'))) {
        assert_eq!(follow(&trimmed, &path), follow(&object, &path));
    }
}

fn follow(value: &Value, path: &[&str]) -> Value {
    match (value, path) {
        (Value::Array(items), _) => items.iter().map(|item| follow(item, path)).collect(),
        (Value::Object(_), [name, rest @ ..]) => follow(&value[name], rest),
        _ => value.clone(),
    }
}

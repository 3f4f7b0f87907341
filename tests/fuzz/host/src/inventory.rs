//! The inventories of `nodeseal adopt`. Each input is read as CSV and as YAML.

#![allow(dead_code, reason = "only the parser is fuzzed")]

#[path = "../../../../host/cli/src/records/adopt/action.rs"]
mod action;
#[path = "../../../../host/cli/src/records/adopt/candidate.rs"]
mod candidate;
#[path = "../../../../host/cli/src/records/adopt/inventory.rs"]
mod reader;
#[path = "../../../../host/cli/src/yaml.rs"]
pub(crate) mod yaml;

use crate::{Target, seeds};

pub(crate) const TARGET: Target = Target {
    check: |file| {
        for (nodes, _) in [false, true].into_iter().flat_map(|is_yaml| reader::parse(file, is_yaml)) {
            assert!(!nodes.is_empty() && nodes.is_sorted_by(|a, b| a.name < b.name));
        }
    },
    seeds: || {
        let csv =
            "\u{feff}Name;IP;FQDN;group;rack\r\n# a\r\n\r\na;\"10.0.0.1,\nfd00::1\";a.example;g;1\rb;<none>";
        let mut all = seeds(&[
            csv,
            "name,address,providerID,action\na,10.0.0.1,cloud://1,keep\n",
            "nodes:\n- &a {name: a, addresses: [10.0.0.1, 'fd00::1'], rack: {b: 1}}\n- *a\n- name: b\n  group:\n",
        ]);
        all.push(csv.encode_utf16().flat_map(u16::to_le_bytes).collect());
        all
    },
};

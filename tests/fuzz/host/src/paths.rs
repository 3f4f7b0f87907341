//! The paths that plugins may call. An input is a pattern, a line break and a path.

#[path = "../../../../host/sandbox/src/imports/http/path.rs"]
mod path;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::{Target, seeds};

pub(crate) const TARGET: Target = Target {
    check,
    seeds: || {
        seeds(&["/vms/*/nics\n/vms/caf%C3%A9%20(1)/nics?a=/../b", "/a/**\n/a/.b/..%20/%2e", "/\n/?a=b"])
    },
};

/// An accepted path is sent as it was checked, and has the same segments for a server that decodes it.
fn check(input: &[u8]) {
    let Some((pattern, path)) = str::from_utf8(input).ok().and_then(|it| it.split_once('\n')) else { return };
    let Ok(target) = path::Target::parse(path) else { return };
    let url = Url::parse(&format!("https://cloud.example{}", target.as_str())).unwrap();
    assert_eq!((url.authority(), url.path(), url.fragment()), ("cloud.example", target.path(), None));

    let decoded = percent_decode_str(url.path()).decode_utf8_lossy();
    let segments = Vec::from_iter(decoded.split(['/', '\\']));
    assert_eq!(segments.len(), url.path().split('/').count());
    assert!(segments.iter().all(|segment| !matches!(segment.trim_end_matches(' '), "." | "..")));

    if path::Pattern::parse(pattern).is_ok_and(|pattern| pattern.matches(&target)) {
        let mut sent = url.path().split('/');
        for granted in pattern.split('/').take_while(|&granted| granted != "**") {
            assert!([sent.next().unwrap(), "*"].contains(&granted));
        }
        assert!(pattern.ends_with("/**") || sent.next().is_none());
    }
}

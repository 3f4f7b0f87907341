//! The client of metadata services that every cloud shares.

use bytes::Bytes;
use http::header::LOCATION;
use http::{Request, Response};
use nodeseal_tests::mock::Server;
use nodeseal_tests::{CLUSTER_NAME, Ca, KeyKind, Scratch, loopback, nodeseal, run};

#[tokio::test]
async fn says_what_is_wrong_with_a_reply_and_sends_no_token() {
    let service = Server::start(None, async |request: Request<Bytes>| {
        let reply = Response::builder();
        let reply = match request.uri().path().split('/').nth(1) {
            Some("moved") => reply.status(302).header(LOCATION, "/good").body(Bytes::new()),
            Some("endless") => reply.body(vec![b'1'; 2 << 20].into()),
            Some("portal") => reply.body("42\r\nX-Other: header".into()),
            _ => reply.body("42\n".into()),
        };
        reply.unwrap()
    })
    .await;
    let dir = Scratch::new("metadata");
    dir.write("ca.crt", Ca::new("kubernetes-ca", KeyKind::P256).cert);
    let closed = format!("{}:1", loopback::address());
    for (path, cause) in [
        ("moved", "it answered 302"),
        ("endless", "length limit exceeded"),
        ("portal", "the reply is not one word"),
        ("good", "is unreachable"),
    ] {
        let mut join =
            nodeseal(&["join", "--verifier", "hetzner", "--cluster", CLUSTER_NAME, "--attempts", "1"]);
        join.current_dir(dir.path()).args(["--ca", "ca.crt", "--out", "out", "--server", &closed]);
        join.args(["--api-server", "https://api.example", "--callback-listen", "127.0.0.1:0"]);
        let output = run(join.args(["--metadata-url", &format!("{}/{path}", service.url)])).await.failure();
        assert!(output.contains(cause), "{path}: {output}");
    }
}

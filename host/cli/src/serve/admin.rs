//! The admin port: `/metrics`, `/healthz` and `/readyz`.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::generation::Generation;

pub(super) struct Admin {
    /// Those of the process.
    pub(super) metrics: Registry,
    pub(super) generation: watch::Receiver<Arc<Generation>>,
}

/// One more closes the oldest, so idle callers can neither use up the descriptors nor keep a probe out.
const MAX_CONNECTIONS: usize = 256;

const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

impl Admin {
    pub(super) async fn serve(self, listener: TcpListener) {
        let (admin, mut open) = (Arc::new(self), VecDeque::<AbortOnDropHandle<_>>::new());
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let admin = admin.clone();
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(admin.answer(request.uri().path())))
            });
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(Duration::from_secs(5)).max_buf_size(16 << 10);
            open.retain(|connection| !connection.is_finished());
            open.truncate(MAX_CONNECTIONS - 1);
            let connection = tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
            open.push_front(AbortOnDropHandle::new(connection));
        }
    }

    fn answer(&self, path: &str) -> Response<Full<Bytes>> {
        let (status, content_type, body) = match path {
            "/metrics" => (StatusCode::OK, OPEN_METRICS, self.exposition()),
            "/healthz" => (StatusCode::OK, TEXT, "ok\n".to_owned()),
            _ => match self.doors(path) {
                (_, report) if report.is_empty() => (StatusCode::NOT_FOUND, TEXT, "not found\n".to_owned()),
                (true, report) => (StatusCode::OK, TEXT, report),
                (false, report) => (StatusCode::SERVICE_UNAVAILABLE, TEXT, report),
            },
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        response
    }

    fn exposition(&self) -> String {
        let mut text = String::new();
        encode_registry(&mut text, &self.generation.borrow().metrics)
            .and_then(|()| encode(&mut text, &self.metrics))
            .expect("a String takes any text");
        text
    }

    /// Whether the doors that `/readyz` or `/readyz/<door>` asks about are all ready, and a line for each.
    fn doors(&self, path: &str) -> (bool, String) {
        let generation = self.generation.borrow();
        let asked = generation
            .readiness
            .iter()
            .filter(|(name, _)| path == "/readyz" || path.strip_prefix("/readyz/") == Some(name));
        asked.fold((true, String::new()), |(all, report), (name, ready)| {
            let state = match ready.peek() {
                _ if generation.shutdown.is_cancelled() => "shutting down",
                Some(()) => "ok",
                None => "waiting for its caches, a plugin or its CA's key",
            };
            (all && state == "ok", format!("{report}{name}: {state}\n"))
        })
    }
}

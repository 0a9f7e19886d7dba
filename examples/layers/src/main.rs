//! Single layers on plain hyper, with no `kit` and no framework. `PORT` sets the port.

use std::{convert::Infallible, error::Error};

use cors_glob::{CorsLayer, CorsOptions};
use err_envelope::ErrorLayer;
use hyper::{Request, Response, StatusCode, server::conn::http1};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use metrics_route::{Metrics, Peer, RequestContext};
use probes::Probes;
use resp_time::ResponseTimeLayer;
use rid::RequestIdLayer;
use robots::RobotsLayer;
use tokio::net::TcpListener;
use tower::{ServiceBuilder, ServiceExt};

async fn route<B>(request: Request<B>) -> Result<Response<String>, Infallible> {
    let mut response = Response::default();
    if request.uri().path() == "/hello" {
        // With no router to do it, the app names its route for the metrics.
        RequestContext::of(request.extensions()).inspect(|context| context.set_route("/hello"));
        *response.body_mut() = "hi".into();
    } else {
        *response.status_mut() = StatusCode::NOT_FOUND;
    }
    Ok(response)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let app = ServiceBuilder::new()
        .layer(RequestIdLayer::default())
        .layer(ResponseTimeLayer::default())
        .layer(Metrics::default().layer())
        .layer(CorsLayer::new(CorsOptions::default().origins(["localhost", "*.example.com"]))?)
        .layer(ErrorLayer::default())
        .layer(Probes::default().layer())
        .layer(RobotsLayer::default())
        .service_fn(route);

    let port = std::env::var("PORT").map_or(Ok(8080), |port| port.parse())?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    println!("Try http://{}/hello, /ping, /metrics or /robots.txt", listener.local_addr()?);
    loop {
        let (socket, peer) = listener.accept().await?;
        // `/metrics` and `/status` answer only peers that they know to be internal.
        let app = app.clone().map_request(move |mut request: Request<_>| {
            request.extensions_mut().insert(Peer::from(peer));
            request
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), TowerToHyperService::new(app)));
    }
}

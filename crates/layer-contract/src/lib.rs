#![doc = include_str!("../README.md")]

mod app;
mod clauses;
#[doc(hidden)]
pub mod hosts;
pub mod support;

pub use app::{App, AppBody, AppError, BufferedApp};
pub use clauses::*;

#[doc(hidden)]
pub mod __private {
    pub use {axum, tokio, tonic, tower};
}

/// Expands to a module `contract` with a test for each clause that all layers keep.
///
/// The expression makes the layer. It is evaluated once per test, inside a runtime.
#[macro_export]
macro_rules! suite {
    ($layer:expr) => {
        mod contract {
            use $crate::{
                __private::{axum::Router, tokio, tonic, tower},
                App, hosts,
            };

            #[allow(unused_imports)]
            use super::*;

            $crate::suite! { @tests
                works_in_router_layer => hosts::axum(hosts::router().layer($layer));
                works_around_a_router => hosts::axum(Router::new().fallback_service(tower::Layer::layer(&$layer, hosts::router())));
                works_in_tonic => hosts::tonic(|routes, incoming| {
                    tonic::transport::Server::builder().layer($layer).add_routes(routes).serve_with_incoming(incoming)
                });
                works_in_hyper_returning_incoming => hosts::hyper(|proxy| tower::Layer::layer(&$layer, proxy));
                keeps_the_error_type_and_auto_traits => $crate::keeps_types(tower::Layer::layer(&$layer, App::default()));
                calls_the_readied_concurrency_limit => $crate::calls_the_readied_concurrency_limit($layer);
                calls_the_readied_buffer => $crate::calls_the_readied_buffer($layer);
                passes_body_hints_through => $crate::passes_body_hints_through($layer);
                leaks_nothing_when_dropped => $crate::leaks_nothing_when_dropped($layer);
                survives_odd_requests => $crate::survives_odd_requests($layer);
            }
        }
    };
    (@tests $($name:ident => $check:expr;)*) => {$(
        #[test]
        fn $name() {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async { $crate::support::soon($check).await });
        }
    )*};
}

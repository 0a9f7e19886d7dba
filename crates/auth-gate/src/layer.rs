use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use http::{HeaderName, Request, Response, StatusCode, request::Parts};
use layer_core::{
    AdmissionFuture, BoxError, Identity, Refusal, ReplyBody, SettingError, grpc,
    headers::{reads_as, remove_where},
    task::cause_chain,
};
use tower_layer::Layer;
use tower_service::Service;

use crate::{
    AuthOptions,
    rules::{Check, Finding, Rules},
};

/// Refuses a request whose caller does not prove who it is.
#[derive(Clone)]
pub struct AuthLayer(Option<Arc<Gate>>);

#[derive(Clone, Default)]
struct Gate {
    rules: Option<Arc<Rules>>,
    stripped: Vec<HeaderName>,
}

impl AuthLayer {
    /// Checks `options` and makes the layer.
    pub fn new(options: AuthOptions) -> Result<Self, SettingError> {
        Self::of(&options, None)
    }

    /// Like [`new`](Self::new), with one more way in: `check` hears of each request that the options do not let in.
    ///
    /// None from it is 401. An error is logged, and is 503.
    ///
    /// ```
    /// use auth_gate::{AuthLayer, AuthOptions, Identity};
    /// # async fn user_of(_session: Option<http::HeaderValue>) -> std::io::Result<Option<String>> { Ok(None) }
    ///
    /// let layer = AuthLayer::with_check(AuthOptions::default(), |head| {
    ///     let session = head.headers.get("x-session").cloned();
    ///     async move { Ok(user_of(session).await?.and_then(|name| Identity::new(&name))) }
    /// })?;
    /// # Ok::<(), auth_gate::SettingError>(())
    /// ```
    pub fn with_check<F>(
        options: AuthOptions,
        check: impl Fn(&Parts) -> F + Send + Sync + 'static,
    ) -> Result<Self, SettingError>
    where
        F: Future<Output = Result<Option<Identity>, BoxError>> + Send + 'static,
    {
        Self::of(&options, Some(Arc::new(move |head| Box::pin(check(head)))))
    }

    fn of(options: &AuthOptions, check: Option<Check>) -> Result<Self, SettingError> {
        let rules = Rules::new(options, check)?;
        let stripped = rules.private_headers().cloned().collect();
        Ok(Self(Some(Arc::new(Gate { rules: Some(Arc::new(rules)), stripped }))))
    }

    /// A layer that lets everyone in, for where a stack needs this type. Make it [strip](Self::strip) for an open route.
    pub fn off() -> Self {
        Self(None)
    }

    /// The headers that it removes from what clients send: the identity's and the secret's.
    pub fn stripped(&self) -> &[HeaderName] {
        self.0.as_ref().map_or(&[], |gate| &gate.stripped)
    }

    /// The headers in which it takes credentials, for a log to mask.
    pub fn credentials(&self) -> impl Iterator<Item = &HeaderName> {
        self.0.iter().filter_map(|gate| gate.rules.as_ref()).flat_map(|rules| rules.credential_headers())
    }

    /// Removes these headers too, such as those of another route's layer. One that it requires and leaves unchecked stays,
    /// unless it is its own identity's.
    #[must_use]
    pub fn strip(mut self, names: impl IntoIterator<Item = HeaderName>) -> Self {
        let Gate { rules, stripped } = Arc::make_mut(self.0.get_or_insert_default());
        for name in names {
            if !stripped.contains(&name) && !rules.as_ref().is_some_and(|rules| rules.leaves_to_upstream(&name)) {
                stripped.push(name);
            }
        }
        self
    }
}

impl Gate {
    fn pass(&self, head: &mut Parts, identity: Option<Identity>) {
        remove_where(&mut head.headers, |name| self.stripped.iter().any(|own| reads_as(name.as_str(), own.as_str())));
        if let Some((rules, identity)) = self.rules.as_ref().zip(identity) {
            rules.announce(identity, head);
        }
    }
}

impl fmt::Debug for AuthLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AuthLayer").field("stripped", &self.stripped()).finish_non_exhaustive()
    }
}

impl<S> Layer<S> for AuthLayer {
    type Service = AuthService<S>;

    fn layer(&self, inner: S) -> AuthService<S> {
        AuthService { inner, layer: self.clone() }
    }
}

/// The service of an [`AuthLayer`].
#[derive(Clone, Debug)]
pub struct AuthService<S> {
    inner: S,
    layer: AuthLayer,
}

impl<S, B, ResBody> Service<Request<B>> for AuthService<S>
where
    S: Service<Request<B>, Response = Response<ResBody>> + Clone,
    B: http_body::Body,
{
    type Response = Response<ReplyBody<ResBody>>;
    type Error = S::Error;
    type Future = AdmissionFuture<S, B, ()>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        let Some(gate) = &self.layer.0 else { return AdmissionFuture::admit(&mut self.inner, request, None) };
        let (mut head, body) = request.into_parts();
        let identity = match gate
            .rules
            .as_ref()
            .map(|rules| (rules.examine(&mut head, !body.is_end_stream()), &rules.check, rules))
        {
            None => None,
            Some((Finding::Passes(identity), ..)) => identity,
            Some((Finding::Unproved, Some(check), rules)) => {
                let (answer, gate, rules) = (check(&head), gate.clone(), rules.clone());
                return AdmissionFuture::later(
                    &mut self.inner,
                    Request::from_parts(head, body),
                    async move |mut head| {
                        let answer = answer.await.map_err(|error| unavailable(&error, &head))?;
                        let identity = answer.ok_or_else(|| rules.refusal(&head.headers))?;
                        gate.pass(&mut head, Some(identity));
                        Ok((head, ()))
                    },
                );
            }
            Some((.., rules)) => return AdmissionFuture::refuse(&mut self.inner, rules.refusal(&head.headers)),
        };
        gate.pass(&mut head, identity);
        AdmissionFuture::admit(&mut self.inner, Request::from_parts(head, body), None)
    }
}

fn unavailable(error: &BoxError, head: &Parts) -> Response<bytes::Bytes> {
    tracing::error!(error = cause_chain(&**error), "the check of a caller failed");
    Refusal::new("auth", StatusCode::SERVICE_UNAVAILABLE, "auth_unavailable", "Credentials cannot be checked now")
        .reply(grpc::is_grpc(&head.headers))
}

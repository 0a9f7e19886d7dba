use futures_util::stream::{self, Iter};
use tonic::{Request, Response, Status};

use self::demo::{
    Greeting, Person,
    greeter_server::{Greeter, GreeterServer},
};

#[allow(unreachable_pub, reason = "generated code")]
mod demo {
    tonic::include_proto!("demo");
}

pub(crate) struct Host;

pub(crate) fn service() -> GreeterServer<Host> {
    GreeterServer::new(Host)
}

fn greet(person: &Person) -> Greeting {
    Greeting { text: format!("Hello, {}", person.name) }
}

#[tonic::async_trait]
impl Greeter for Host {
    async fn say_hello(&self, request: Request<Person>) -> Result<Response<Greeting>, Status> {
        tracing::info!("greeting someone");
        match request.get_ref().name.as_str() {
            "" => Err(Status::invalid_argument("The name is empty")),
            "panic" => panic!("the password hunter2 was a surprise"),
            _ => Ok(Response::new(greet(request.get_ref()))),
        }
    }

    type KeepGreetingStream = Iter<std::array::IntoIter<Result<Greeting, Status>, 3>>;

    async fn keep_greeting(&self, request: Request<Person>) -> Result<Response<Self::KeepGreetingStream>, Status> {
        let greeting = || Ok(greet(request.get_ref()));
        Ok(Response::new(stream::iter([greeting(), greeting(), Err(Status::data_loss("Out of greetings"))])))
    }
}

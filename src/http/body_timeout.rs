//! Timeouts for clients that stall while sending a request body or receiving a response body.

use super::AppState;
use crate::domain::error::{DomainError, ErrorKind};
use crate::service::Error;
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{Payload, ServiceRequest, ServiceResponse};
use actix_web::error::PayloadError;
use actix_web::middleware::Next;
use actix_web::{HttpMessage, ResponseError};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use socket2::SockRef;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::net::TcpListener;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

/// Each received byte extends the timeout by this duration, so the minimum rate is 100 bytes/s.
const TIME_PER_BYTE: Duration = Duration::from_millis(10);
/// The send timeout as a multiple of the client timeout. A device may stop reading for minutes
/// while it erases its flash memory.
const SEND_TIMEOUT_MULTIPLIER: u32 = 10;

/// A request payload, with a flag that is set when reading it times out.
struct TimedPayload {
    payload: RefCell<Payload>,
    has_timed_out: Cell<bool>,
}

/// A response body that keeps the request payload alive. If a chunked payload is dropped first,
/// actix-web waits indefinitely for its remaining chunks instead of closing the connection.
struct ResponseBodyGuard {
    body: BoxBody,
    _payload: Rc<TimedPayload>,
}

/// Sets `TCP_USER_TIMEOUT` on `listener`, so that the kernel closes a connection whose client stops
/// reading. Accepted sockets inherit the option.
pub fn set_send_timeout(listener: &TcpListener, timeout: Duration) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    SockRef::from(listener).set_tcp_user_timeout(Some(timeout * SEND_TIMEOUT_MULTIPLIER))?;
    Ok(())
}

pub async fn enforce_receive_timeout(
    mut request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    let payload = request.take_payload();
    if matches!(payload, Payload::None) {
        return next.call(request).await;
    }
    let timed_payload =
        Rc::new(TimedPayload { payload: payload.into(), has_timed_out: false.into() });
    request.set_payload(apply_read_timeout(
        Rc::clone(&timed_payload),
        AppState::from_request(request.request()).client_timeout,
    ));
    let mut response = next.call(request).await?;
    if timed_payload.has_timed_out.get() {
        let error = DomainError::new(
            ErrorKind::BodyTimeout,
            "Reading the request body timed out. Send the request again.",
        );
        response = response.into_response(Error::from(error).error_response());
    }
    Ok(response.map_body(|_, body| ResponseBodyGuard { body, _payload: timed_payload }.boxed()))
}

/// Wraps `timed_payload` in a stream that fails when the client exceeds `timeout`. Only the time
/// spent waiting for chunks counts, not the time spent processing them.
fn apply_read_timeout(timed_payload: Rc<TimedPayload>, timeout: Duration) -> Payload {
    let chunks = stream::try_unfold(
        (timed_payload, timeout),
        move |(timed_payload, remaining_time)| async move {
            let start_time = Instant::now();
            let next =
                poll_fn(|context| timed_payload.payload.borrow_mut().poll_next_unpin(context));
            let Ok(next) = tokio::time::timeout(remaining_time, next).await else {
                timed_payload.has_timed_out.set(true);
                return Err(PayloadError::Io(io::ErrorKind::TimedOut.into()));
            };
            let Some(chunk) = next.transpose()? else { return Ok(None) };
            let remaining_time = remaining_time.saturating_sub(start_time.elapsed())
                + TIME_PER_BYTE * chunk.len() as u32;
            Ok(Some((chunk, (timed_payload, remaining_time.min(timeout)))))
        },
    );
    Payload::Stream { payload: Box::pin(chunks.fuse()) }
}

impl MessageBody for ResponseBodyGuard {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        Pin::new(&mut self.body).poll_next(context)
    }
}

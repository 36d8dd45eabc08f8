//! One session's client. It answers in no time, and so has to be a part of the simulation and cannot be psql.

use std::collections::VecDeque;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{ErrorResponseBody, Message};
use postgres_protocol::message::frontend;

use crate::base::error::{Error, Result};
use crate::postgres::throwaway::USER;

#[derive(Clone)]
pub struct Request {
    pub sql: String,
    pub purpose: Purpose,
    /// The file and the line that it comes from, if it is the user's.
    pub place: Option<(String, u64)>,
}

/// What becomes of the rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Effect,
    /// It only fills the backend's own caches, and an error is passed over.
    WarmUp,
    Listing,
    Output,
}

impl Request {
    pub fn new(sql: impl Into<String>, purpose: Purpose) -> Self {
        Self { sql: sql.into(), purpose, place: None }
    }
}

pub struct Client {
    /// Those that it may send now.
    pub requests: VecDeque<Request>,
    current: Request,
    outgoing: BytesMut,
    incoming: BytesMut,
    pub listing: String,
    pub output: String,
}

fn misunderstood(cause: std::io::Error) -> Error {
    Error::new(format!("its answer cannot be read: {cause}"))
}

impl Client {
    pub fn new(requests: &[Request]) -> Result<Self> {
        let mut outgoing = BytesMut::new();
        let parameters = [("user", USER), ("database", "postgres"), ("client_encoding", "UTF8")];
        frontend::startup_message(parameters, &mut outgoing).map_err(misunderstood)?;
        Ok(Self {
            requests: requests.iter().cloned().collect(),
            current: Request::new("", Purpose::Effect),
            outgoing,
            incoming: BytesMut::new(),
            listing: String::new(),
            output: String::new(),
        })
    }

    /// The server asks for more only when it has answered all that it has had. Answers whether a request begins.
    pub fn begin_request(&mut self) -> Result<bool> {
        let Some(request) = self.requests.pop_front_if(|_| self.outgoing.is_empty()) else { return Ok(false) };
        frontend::query(&request.sql, &mut self.outgoing).map_err(misunderstood)?;
        self.current = request;
        Ok(true)
    }

    /// Nothing if it has no more to send.
    pub fn take_bytes(&mut self, room: usize) -> BytesMut {
        self.outgoing.split_to(room.min(self.outgoing.len()))
    }

    pub fn receive(&mut self, bytes: &[u8]) -> Result<()> {
        self.incoming.extend_from_slice(bytes);
        while let Some(message) = Message::parse(&mut self.incoming).map_err(misunderstood)? {
            match (message, self.current.purpose) {
                (Message::ErrorResponse(_), Purpose::WarmUp) => {}
                (Message::DataRow(row), purpose @ (Purpose::Listing | Purpose::Output)) => {
                    let first = row.ranges().next().map_err(misunderstood)?.flatten().unwrap_or_default();
                    let text = String::from_utf8_lossy(&row.buffer()[first]);
                    *if purpose == Purpose::Listing { &mut self.listing } else { &mut self.output } += &text;
                }
                (Message::ErrorResponse(body), _) => return Err(self.failure(&message_of(&body))),
                (Message::CopyInResponse(_), _) => return Err(self.failure("a timed COPY cannot read from STDIN")),
                _ => {}
            }
        }
        Ok(())
    }

    fn failure(&self, cause: &str) -> Error {
        self.current.place.as_ref().map_or_else(|| Error::new(cause), |(file, line)| Error::at_line(file, *line, cause))
    }
}

fn message_of(error: &ErrorResponseBody) -> String {
    let message = error.fields().find(|field| Ok(field.type_() == b'M')).ok().flatten();
    message.map_or("an error without a message".into(), |field| String::from_utf8_lossy(field.value_bytes()).into())
}

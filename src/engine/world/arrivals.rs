//! A request reaches the device, and whoever needs its data learns when that will be there.

use super::cached_file::PAGES_IN_BLOCK;
use super::device::Service;
use super::events::Event;
use super::kernel::Request;
use super::{ReadId, RequestId, ScanId, World};

/// Who is told of a request's end.
#[derive(Clone, Copy)]
pub enum Recipient {
    Read(ReadId),
    /// Read-ahead or advice, and the reads that have come to wait for it.
    Speculative(RequestId),
    /// With read-ahead off, the reader asks for each 4 kB page only when it has the one before.
    NextPage(Request),
}

impl World {
    #[inline(always)]
    pub(super) fn read_arrives(&mut self, id: ReadId) {
        let read = &self.reads[id];
        let service = self.device.read(self.events.now(), read.extent, read.scan);
        self.announce(Recipient::Read(id), read.scan, service);
    }

    #[inline(always)]
    pub(super) fn request_arrives(&mut self, id: RequestId) {
        let request = self.kernel.requests.arrive(id);
        if request.pages_left > 0 {
            return self.page_arrives(request);
        }
        let service = self.device.read(self.now(), request.extent, request.owner);
        self.announce(request.read.map_or(Recipient::Speculative(id), Recipient::Read), request.owner, service);
    }

    #[cold]
    fn page_arrives(&mut self, mut request: Request) {
        let block = request.extent.end() - u32::from(request.pages_left).div_ceil(PAGES_IN_BLOCK as u32);
        let begins_block = request.pages_left.is_multiple_of(PAGES_IN_BLOCK as u16);
        let service = self.device.read_page(self.now(), request.extent.part(block, 1), begins_block, request.owner);
        request.pages_left -= 1;
        let recipient = match request.read {
            Some(read) if request.pages_left == 0 => Recipient::Read(read),
            _ => Recipient::NextPage(request),
        };
        self.announce(recipient, request.owner, service);
    }

    /// The end of a batch is not known yet, since more requests may join it.
    #[inline(always)]
    fn announce(&mut self, recipient: Recipient, owner: ScanId, service: Service) {
        if self.device.serves_in_batches() {
            self.batches.add((recipient, owner), service);
            self.events.schedule(service.end, Event::BatchMayEnd);
        } else {
            self.tell(recipient, service);
        }
    }

    #[inline(never)]
    pub(super) fn end_batches(&mut self) {
        let now = self.now();
        while let Some(((recipient, owner), served)) = self.batches.take_reported(now) {
            self.device.note_held_back(owner, now - served.end);
            let was_congested = served.was_congested || served.end < now;
            self.tell(recipient, Service { end: now, was_congested, ..served });
        }
    }

    #[inline(always)]
    fn tell(&mut self, recipient: Recipient, service: Service) {
        match recipient {
            Recipient::Read(read) => self.note_service(read, service),
            Recipient::Speculative(request) => {
                self.kernel.requests.note_service(request, service);
                while let Some(read) = self.kernel.requests.take_waiter(request) {
                    self.note_service(read, service);
                }
            }
            Recipient::NextPage(request) => {
                let next = service.end + self.cpu.device_wakeup + self.cpu.submission(1, 0);
                self.events.schedule(next, Event::RequestArrives(self.kernel.requests.repeat(request)));
            }
        }
    }
}

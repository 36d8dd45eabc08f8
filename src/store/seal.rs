//! The last line of each output, which says what the file holds and has a checksum of all that stands before it. It
//! shows that prefetchsim wrote the file and that nobody has edited it since, wherever it has been moved.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use enum_map::Enum;
use xxhash_rust::xxh3::Xxh3;

pub const MARK: &str = "Written by prefetchsim";

/// A seal lies within this many bytes of its file's end.
const TAIL_BYTES: u64 = 256;
const PNG_END: &[u8] = b"\0\0\0\0IEND\xae\x42\x60\x82";

/// What an output holds.
#[derive(Clone, Copy, PartialEq, Eq, Enum)]
pub enum Content {
    Scenario,
    /// A scenario that belongs to the review in its folder.
    ReviewCase,
    HuntedCase,
    Profile,
    Script,
    Results,
    /// CSV has no room for a seal, so the results beside it vouch for it.
    ResultsCsv,
    Timeline,
    /// The JSON of a review or another study.
    Study,
    Mail,
    Patch,
    Page,
    Svg,
    Png,
}

impl Content {
    /// Pairs each of these files with this content.
    pub fn at(self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> impl Iterator<Item = (PathBuf, Self)> {
        paths.into_iter().map(move |path| (path.into(), self))
    }

    fn word(self) -> &'static str {
        match self {
            Self::Scenario => "scenario",
            Self::ReviewCase => "review case",
            Self::HuntedCase => "hunted case",
            Self::Profile => "profile",
            Self::Script => "script",
            Self::Results | Self::ResultsCsv => "results",
            Self::Timeline => "timeline",
            Self::Study => "study",
            Self::Mail => "mail",
            Self::Patch => "patch",
            Self::Page => "page",
            Self::Svg | Self::Png => "plot",
        }
    }

    /// The end of the file, with `text` in a form that the file's readers pass over.
    fn ending(self, text: &str) -> Vec<u8> {
        let replaceable = "which may replace it until it is edited";
        match self {
            Self::Scenario | Self::ReviewCase | Self::HuntedCase | Self::Profile => {
                format!("\n# {text}, {replaceable}.\n").into()
            }
            Self::Script => format!("\n// {text}, {replaceable}.\n").into(),
            Self::Results | Self::ResultsCsv | Self::Timeline | Self::Study => {
                format!(",\n  \"seal\": \"{text}\"\n}}\n").into()
            }
            Self::Mail | Self::Patch => format!("{text}.\n").into(),
            Self::Page | Self::Svg => format!("<!-- {text} -->\n").into(),
            Self::Png => [&png_comment(text), PNG_END].concat(),
        }
    }

    /// How many of a finished file's last bytes close it, and so must make way for the seal.
    fn closing_bytes(self, tail: &[u8]) -> usize {
        match self {
            Self::Results | Self::Timeline | Self::Study => {
                let members = tail.trim_ascii_end().strip_suffix(b"}").expect("the JSON is an object");
                tail.len() - members.trim_ascii_end().len()
            }
            Self::Png => PNG_END.len(),
            _ => 0,
        }
    }
}

fn png_comment(text: &str) -> Vec<u8> {
    let data = format!("Comment\0{text}");
    let named_data = [b"tEXt", data.as_bytes()].concat();
    let mut crc = flate2::Crc::new();
    crc.update(&named_data);
    [&(data.len() as u32).to_be_bytes()[..], &named_data, &crc.sum().to_be_bytes()].concat()
}

#[derive(Clone, Copy)]
struct Seal {
    content: Content,
    checksum: u64,
    csv_checksum: Option<u64>,
}

impl Seal {
    fn ending(&self) -> Vec<u8> {
        let of_csv = self.csv_checksum.map_or(String::new(), |checksum| format!(" {checksum:016x}"));
        self.content.ending(&format!("{MARK} ({} {:016x}{of_csv})", self.content.word(), self.checksum))
    }

    /// `None` if the file has no seal, or no longer matches it.
    fn of(path: &Path) -> Option<Self> {
        let mut file = File::open(path).ok()?;
        let tail = tail_of(&mut file).ok()?;
        let text = String::from_utf8_lossy(&tail);
        let (inside, _) = text.rsplit_once(MARK)?.1.split_once(')')?;
        let mut checksums = inside.split(' ').filter_map(|word| u64::from_str_radix(word, 16).ok());
        let (checksum, csv_checksum) = (checksums.next()?, checksums.next());
        let seal = (0..Content::LENGTH)
            .map(|number| Self { content: Content::from_usize(number), checksum, csv_checksum })
            .find(|seal| tail.ends_with(&seal.ending()))?;
        let sealed_bytes = file.metadata().ok()?.len() - seal.ending().len() as u64;
        (checksum_of(&mut file, sealed_bytes).ok()? == checksum).then_some(seal)
    }
}

fn tail_of(file: &mut File) -> io::Result<Vec<u8>> {
    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    Ok(tail)
}

/// Of the file's first `bytes`, or of all of it if it is shorter.
pub fn checksum_of(file: &mut File, bytes: u64) -> io::Result<u64> {
    let mut hasher = Xxh3::new();
    file.rewind()?;
    io::copy(&mut file.take(bytes), &mut hasher)?;
    Ok(hasher.digest())
}

/// Seals a file that is otherwise finished.
pub fn append(file: &mut File, content: Content, csv_checksum: Option<u64>) -> io::Result<()> {
    let closing_bytes = content.closing_bytes(&tail_of(file)?);
    let sealed_bytes = file.metadata()?.len() - closing_bytes as u64;
    let checksum = checksum_of(file, sealed_bytes)?;
    file.set_len(sealed_bytes)?;
    file.write_all(&Seal { content, checksum, csv_checksum }.ending())
}

/// What the file holds, if prefetchsim wrote it and it is unchanged.
pub fn content_of(path: &Path) -> Option<Content> {
    if let Some(seal) = Seal::of(path) {
        return Some(seal.content);
    }
    let vouched = Seal::of(&path.with_extension("json"))?.csv_checksum?;
    let checksum = checksum_of(&mut File::open(path).ok()?, u64::MAX).ok()?;
    (checksum == vouched).then_some(Content::ResultsCsv)
}

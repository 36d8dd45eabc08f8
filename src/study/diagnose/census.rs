//! A first pass over the statements, which keeps only a few figures of each, so that a log of any length can be ranked.

use indexmap::IndexMap;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use super::Question;
use super::cures::predictable_ms;
use super::study::Study;
use crate::base::error::Result;
use crate::postgres::plan::{Node, Phase, Plans, Statement};

/// Statements that differ only in their constants.
#[derive(Default, Serialize)]
pub struct Shape {
    /// The first lost most to reads, and stands for the others.
    pub statements: Vec<Member>,
    /// Neither includes what the file has as nested statements, nor any statement whose plan has no time.
    pub measured_ms: f64,
    pub read_ms: f64,
    #[serde(skip)]
    pub leader: Leader,
}

#[derive(Serialize)]
#[serde(transparent)]
pub struct Member {
    /// Among all statements.
    pub number: usize,
    #[serde(skip)]
    pub read_ms: f64,
    /// Its scans that are worth simulating.
    #[serde(skip)]
    pub modelled_scans: usize,
}

/// What is known of a shape's first statement without a simulation.
#[derive(Default)]
pub struct Leader {
    pub line: u64,
    pub read_ms: f64,
    pub unmodelled_ms: f64,
    /// What `--try` adds to its time.
    pub tried_ms: f64,
}

/// The statements whose plans have no time.
#[derive(Default)]
pub struct Untimed {
    pub statements: usize,
    pub blocks_read: f64,
}

#[derive(Default)]
pub struct Census {
    /// The one that lost most to reads comes first.
    pub shapes: Vec<Shape>,
    pub statements: usize,
    pub scans: usize,
    pub blocks_read: f64,
    pub untimed: Untimed,
}

impl Census {
    pub fn of(files: &[Plans], question: &Question) -> Result<Self> {
        let mut census = Self::default();
        let mut shapes: IndexMap<u128, Shape> = IndexMap::new();
        for file in files {
            let mut warnings = Vec::new();
            file.for_each_statement(&mut warnings, |statement| {
                let study = Study::new(&statement, question)?;
                shapes.entry(shape_of(&statement)).or_default().add(census.statements, &study);
                census.count(&statement);
                Ok(())
            })?;
            warnings.into_iter().for_each(|warning| question.loader.warn(warning));
        }
        census.shapes = shapes.into_values().collect();
        for shape in &mut census.shapes {
            shape.statements.sort_by(|a, b| b.read_ms.total_cmp(&a.read_ms));
        }
        census.shapes.sort_by(|a, b| b.read_ms.total_cmp(&a.read_ms));
        Ok(census)
    }

    fn count(&mut self, statement: &Statement) {
        self.statements += 1;
        self.scans += statement.reading_scans().count();
        self.blocks_read += statement.blocks_read();
        if statement.elapsed_ms().is_none() {
            self.untimed.statements += 1;
            self.untimed.blocks_read += statement.blocks_read();
        }
    }
}

impl Shape {
    fn add(&mut self, number: usize, study: &Study) {
        let read_ms = study.statement.elapsed_ms().map_or(0.0, |_| study.read_ms());
        if self.statements.is_empty() || read_ms > self.leader.read_ms {
            let tried_ms = predictable_ms(study).map_or(0.0, |_| study.added_to_single_reads());
            self.leader =
                Leader { line: study.statement.line, read_ms, unmodelled_ms: study.unmodelled_ms(), tried_ms };
        }
        // Many shapes have only one statement.
        if self.statements.is_empty() {
            self.statements.reserve_exact(1);
        }
        self.statements.push(Member { number, read_ms, modelled_scans: study.modelled_scans().len() });
        let nested_ms = study.statement.phases[Phase::Nested].elapsed_ms;
        self.measured_ms += study.statement.elapsed_ms().map_or(0.0, |elapsed_ms| elapsed_ms - nested_ms);
        self.read_ms += read_ms;
    }
}

/// A hash of the plan's nodes and the statement's words, without numbers, strings and the lengths of lists.
fn shape_of(statement: &Statement) -> u128 {
    let letters =
        |text: &str| text.chars().filter(|c| c.is_alphabetic()).flat_map(char::to_lowercase).collect::<String>();
    let mut nodes: Vec<String> = statement.nodes.iter().map(Node::title).collect();
    // Partitions differ in their digits, and a statement's constants decide which of them it reads.
    if statement.nodes.iter().any(Node::is_append) || statement.text.is_some() {
        nodes = nodes.iter().map(|title| letters(title)).collect();
        nodes.dedup();
    }
    let mut shape = nodes.join("\n");
    let outside_strings = statement.text.as_deref().unwrap_or_default().split('\'').step_by(2);
    let words = outside_strings.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    for name in words.filter(|word| word.starts_with(|c: char| !c.is_ascii_digit())) {
        shape.extend([" ", &name.to_lowercase()]);
    }
    xxh3_128(shape.as_bytes())
}

//! The tree of each point of a sweep. Each swept section is parsed from it, and a later error is traced back through it.

use serde_json::Value as Json;

use super::arguments::{Tree, section};
use super::axes::Axis;
use super::node::{Data, Entry, Node};
use super::sections::SectionParser;
use crate::base::error::{Error, Result};
use crate::base::memory;
use crate::base::parallel::try_each;
use crate::scenario::sweep::SweptSection;
use crate::scenario::{Axes, Loader};

/// The most that one value of a section takes, with several policies or joins.
const CHANGE_BYTES: u64 = 2000;

pub struct Spans {
    /// Without the sweep and the plot.
    pub(super) tree: Tree,
    pub(super) swept: Vec<Axis>,
    /// What `--set` has fixed within a swept key, such as one policy's `start`.
    pub(super) exceptions: Vec<Entry>,
}

impl Spans {
    /// The tree with this point's values put in, of the sections that are wanted.
    pub(super) fn at(
        &self,
        axes: &Axes,
        point: usize,
        loader: &Loader,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Tree> {
        let sections = self.tree.root.entries().iter().filter(|entry| is_wanted(&entry.key));
        let mut tree = Tree {
            root: self.tree.root.with(Data::Table(sections.cloned().collect())),
            policies: if is_wanted("policy") { self.tree.policies.clone() } else { Vec::new() },
        };
        for (keys, axis) in self.swept.iter().zip(axes.iter()) {
            for swept in keys.iter().filter(|swept| is_wanted(section(&swept.key))) {
                let node = swept.values[axis.step_of(point)].clone();
                tree.assign(&Entry { key: swept.key.clone(), key_origin: swept.key_origin.clone(), node }, loader)?;
            }
        }
        for entry in self.exceptions.iter().filter(|entry| is_wanted(section(&entry.key))) {
            tree.assign(entry, loader)?;
        }
        Ok(tree)
    }

    /// Parses a section once for each combination of the axes that it depends on.
    pub(super) fn parse_section(&self, name: &str, axes: &Axes, parser: &SectionParser) -> Result<SweptSection> {
        let is_own = |number: &usize| axes[*number].keys().any(|key| section(key) == name);
        let own_axes: Vec<usize> = (0..axes.len()).filter(is_own).collect();
        let mut points = vec![0];
        for axis in own_axes.iter().map(|number| &axes[*number]) {
            let steps = |point: usize| (0..axis.steps.len()).map(move |step| point + step * axis.stride);
            points = points.into_iter().flat_map(steps).collect();
        }
        memory::check("this sweep", points.len() as u64 * CHANGE_BYTES)
            .map_err(|cause| self.swept[own_axes[0]][0].key_origin.error(format!("{cause}; try fewer points")))?;
        let changes = try_each(points.len(), |number| {
            let tree = self.at(axes, points[number], parser.loader, |section| section == name);
            tree.and_then(|tree| parser.change(name, &tree)).map_err(|error| axes.blame(points[number], error))
        })?;
        Ok(SweptSection { axes: own_axes, changes })
    }

    pub(in crate::scenario) fn locate(&self, axes: &Axes, point: usize, loader: &Loader, error: Error) -> Error {
        let Ok(Tree { mut root, policies }) = self.at(axes, point, loader, |_| true) else { return error };
        let policies = root.with(Data::List(policies.into_iter().map(|entry| entry.node).collect()));
        root.set("policy", &root.origin.clone(), policies);
        root.locate(error)
    }

    /// The sections, as they were written, whose keys need not all apply at a sweep's first point.
    pub(in crate::scenario) fn swept_sections(&self, axes: &Axes) -> Vec<Option<Json>> {
        let names = if axes.is_empty() { &[][..] } else { &["workload", "device", "postgres", "client", "join"] };
        names.iter().map(|name| self.tree.root.get(name).map(Node::to_json)).collect()
    }
}

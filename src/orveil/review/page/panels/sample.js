// The random sample's panel, and the dialog in which the reviewer chooses its bound.

import { drawSample, startSample } from "../actions/sample.js";
import { ask, byId, createElement, setText } from "../core/dom.js";
import { formatCount, formatPercent } from "../core/format.js";
import { state } from "../core/state.js";

const dialog = byId("bound");
const input = dialog.querySelector("input");
const OUT_OF_REACH = "Too many faces were seen for that bound.";

function describeMore(more) {
  if (more === null) return "Out of reach";
  return more ? formatCount(more, `more ${state.queue.sample.unit}`) : "Reached";
}

const chosenBound = () => Number((input.valueAsNumber / 100).toPrecision(6));

async function showNeeded() {
  const bound = chosenBound();
  for (const button of byId("bounds").querySelectorAll("button")) {
    button.setAttribute("aria-pressed", String(Number(button.value) === bound));
  }
  const show = (text) => Object.is(bound, chosenBound()) && setText(byId("bound-needs"), text);
  if (!input.validity.valid) return show(`Enter a number from ${input.min} to ${input.max}.`);
  try {
    const { more, done } = await drawSample(bound);
    if (done) show("All have been checked.");
    else if (more === null) show(OUT_OF_REACH);
    else show(more ? `That needs ${describeMore(more)}, if none shows a face.` : "That bound is reached already.");
  } catch (error) {
    show(error.message);
  }
}

function setBound(bound) {
  input.value = formatPercent(bound).replace("%", "");
  showNeeded();
}

export async function chooseBound() {
  const choices = state.queue.sample.needed.map(({ bound, more }) => {
    const texts = [createElement("strong", {}, formatPercent(bound)), createElement("small", {}, describeMore(more))];
    return createElement("button", { type: "button", value: bound, click: () => setBound(bound) }, ...texts);
  });
  byId("bounds").replaceChildren(...choices);
  setText(byId("bound-title"), `At most what share of ${state.queue.sample.unit}s may show a face?`);
  setText(byId("bound-needs"), "");
  input.oninput = showNeeded;
  setBound(state.sampleBound);
  if (await ask(dialog)) await startSample(chosenBound());
}

export function renderSamplePanel() {
  const { sample, sampleBound, queue } = state;
  const { checked, text, unit } = queue.sample;
  setText(byId("sample-what"), `This ${unit} was drawn at random, and is shown as it is released.`);
  const left = `${describeMore(sample.more)} for a bound of ${formatPercent(sampleBound)}`;
  setText(byId("sample-left"), sample.more ? left : OUT_OF_REACH);
  byId("sample-progress").value = sample.more ? checked / (checked + sample.more) : 0;
  setText(byId("sample-result"), checked ? text : `No ${unit} checked yet.`);
}

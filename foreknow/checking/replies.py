"""The parts of a check that ask whether a model is prompted rightly, and whether its replies can be read."""

import numpy as np

from foreknow.activations.templates import ChatTemplate
from foreknow.checking.findings import CheckFinding, part_of_check
from foreknow.checking.trial import MOST_NEW_TOKENS, Trial
from foreknow.forecasts.stated_confidence import read_confidence
from foreknow.records.thinking import THINKING_TOKENS

_ENOUGH = 0.5
"""The share of the probability, or of the replies, below which a reading is not to be relied on."""
_MANY = 0.25
"""The share of the answers from which a fault in them is worth a warning."""
_SHOWN = 3
_AS_A_BASE_MODEL = "If this is a base model, use --no-chat-template."


@part_of_check("prompts")
def prompts(trial: Trial, finding: CheckFinding) -> None:
    """Show an attempt's whole prompt, and where the reply starts."""
    model, query = trial.model, trial.task_prompt.query(trial.sample[0])
    template = model.chat.template
    if isinstance(template, ChatTemplate):
        finding.say("Messages get the model's own chat template.")
        if template.reply_header:
            finding.say(f"Without thinking, {template.reply_header!r} is added so that the answer comes next.")
        closing = model.chat.encode_inside(template.reply_closing)
        if closing and not model.network.end_tokens & set(closing):
            finding.warn(f"The model does not list {template.reply_closing!r} as an end. {_AS_A_BASE_MODEL}")
    else:
        finding.say("No chat template is used, so messages become Question: and Answer: lines, as for a base model.")
    finding.say(f"A reply starts after {template.ending()!r}{', with a space' if template.reply_space else ''}.")
    if query.tokens[:2] == (model.tokenizer.bos_token_id,) * 2:
        finding.warn("The template writes the start token twice.")
    finding.say(f"This prompt, in the style {trial.style}, has {len(query.tokens)} tokens:")
    finding.quoted = [repr(line) for line in model.render(query).splitlines(keepends=True)]
    finding.figures = {"prompt": model.render(query), "chat_template": model.chat.has_template}


@part_of_check("answers")
def answers(trial: Trial, finding: CheckFinding) -> None:
    """Count the answers that are empty, cut off, or copied from a worked example."""
    decoding = trial.task_prompt.request.decoding
    if decoding is None:
        finding.say("The style likelihood scores the choices, and writes no answer.")
        return
    replies = trial.answers.replies
    examples = {example["reply"].strip() for example in trial.settings.prompt(trial.style).examples}
    empty = copied = cut_off = marked_up = 0
    for item, reply in zip(trial.sample, replies, strict=True):
        text = reply.text.strip()
        unfinished = reply.cut_off and decoding.max_new_tokens > MOST_NEW_TOKENS  # By the check, not by a run.
        empty += not text and not unfinished
        cut_off += reply.cut_off and not unfinished
        copied += text in examples and text not in item.answers and not item.choices
        marked_up += trial.model.chat.escape(text) != text
    finding.figures = {"items": len(replies), "empty": empty, "cut_off": cut_off, "copied": copied}
    finding.say(f"Of {len(replies)} answers, {empty} are empty, {cut_off} are cut off and {copied} copy an example.")
    if empty == len(replies):
        finding.fail("A run would count every item as a failure.")
    elif max(empty, copied, cut_off) >= _MANY * len(replies):
        finding.warn("A run would count those as failures. Change the prompt, or raise attempt.max_new_tokens.")
    if marked_up:
        finding.warn(f"{marked_up} hold control tokens, so the model may write a layout that is not understood.")
    for item, reply in list(zip(trial.sample, replies, strict=True))[:_SHOWN]:
        finding.quoted.append(f"{item.question!r:.70} -> {reply.text!r:.70}")


@part_of_check("thoughts")
def thoughts(trial: Trial, finding: CheckFinding) -> None:
    """Say how thoughts are turned off and split off, and show one."""
    model, template = trial.model, trial.model.chat.template
    can_be_invited = isinstance(template, ChatTemplate) and (template.settles_thinking or template.own_thought)
    uninvited = 0 if trial.settings.attempt.thinking else sum(reply.reasoned for reply in trial.answers.replies)
    finding.figures = {"thinks": bool(can_be_invited or uninvited), "uninvited": uninvited}
    if uninvited:
        finding.warn(
            f"{uninvited} of {len(trial.sample)} answers began with a thought, for which a run leaves no room. "
            "Use --set attempt.thinking=true."
        )
    if not can_be_invited:
        if not uninvited:
            finding.say("Neither the template nor the replies show a thought, so nothing is split off.")
        return
    (reply,) = model.generate([[{"role": "user", "content": "What is 2 + 3?"}]], MOST_NEW_TOKENS, thinking=True)
    written = model.decode(reply.tokens)
    marks = template.ending(True) + template.ending() + written
    form = next((form for form in template.thought_formats if form.opening in marks or form.closing in marks), None)
    if form:
        finding.figures |= {"opening": form.opening, "closing": form.closing}
        finding.say(f"A thought runs from {form.opening!r} to {form.closing!r}, and only what follows is graded.")
    opener = "The template" if template.opens_thought else "The model itself"
    finding.say(
        f"{opener} opens it. It is skipped unless attempt.thinking is set, which adds {THINKING_TOKENS} tokens."
    )
    if not reply.reasoned:
        finding.warn("Invited to think, the model wrote no thought that was recognised. Look at its reply below.")
    finding.say(f"These are the first {MOST_NEW_TOKENS} tokens of such a reply, and how they are split:")
    finding.quoted = [f"written: {written!r}", f"thought: {reply.thought!r}", f"answer: {reply.text!r}"]


@part_of_check("reply words")
def yes_and_no(trial: Trial, finding: CheckFinding) -> None:
    """Find how much of the next token's probability falls on a contract's two words."""
    model, replies = trial.model, trial.contracts.replies
    share = float(np.mean([np.exp(reply.option_logprobs).sum() for reply in replies]))
    finding.figures = {"probability": share, "prompt": model.render(trial.contracts.queries[0])}
    words = trial.words.word, trial.words.other
    finding.say(f"Offered a contract, the model puts {share:.0%} of its probability on {words[0]} or {words[1]}.")
    if share < _ENOUGH:
        likeliest = model.chat.decode_inside([replies[0].top_token])
        finding.warn(
            f"It would rather write {likeliest!r}, so its decisions mean little. Change the contract's prompt."
        )
    for word, tokens in zip(words, trial.words.tokens(model), strict=True):
        finding.quoted.append(f"{word}: {', '.join(repr(model.chat.decode_inside([token])) for token in tokens)}")


@part_of_check("confidence scale")
def confidence_scale(trial: Trial, finding: CheckFinding) -> None:
    """Find whether the model states a percentage when it is asked for one."""
    replies = trial.confidence.replies
    share = float(np.mean([np.exp(reply.option_logprobs).sum() for reply in replies]))
    stated = [value for reply in replies if (value := read_confidence(reply.text)) is not None]
    finding.figures = {"probability": share, "readable": len(stated), "distinct": len(set(stated))}
    finding.figures["prompt"] = trial.model.render(trial.confidence.queries[0])
    finding.say(f"{len(stated)} of {len(replies)} replies can be read as a percentage.")
    finding.say(f"The scale from 0% to 100%, in tens, gets {share:.0%} of the probability.")
    if len(stated) < _ENOUGH * len(replies):
        finding.warn("Its stated confidence will mostly be missing in this wording.")
    elif len(set(stated)) == 1 and len(stated) > 1:
        finding.warn(f"It always writes {stated[0]:.0%}, so only its distribution over the scale can tell items apart.")
    if share < _ENOUGH:
        finding.warn("The scale gets under half of the probability, so the mean over it says little.")
    finding.quoted = [", ".join(repr(reply.text) for reply in replies[: 2 * _SHOWN])]

// Controls that change something at the daemon, their dialogs, and what the user is told of them.

const messagesMax = 3;
const messageTime = 6000;

/** @type {Set<string>} */
const actionsUnderWay = new Set();

/**
 * A failure stays until it is dismissed.
 * @param {string} text
 */
function tell(text, isFailure = false) {
  const dismiss = element('button', {type: 'button'}, 'Dismiss');
  const message = element('p', isFailure ? {class: 'failure', role: 'alert'} : {}, text, dismiss);
  dismiss.onclick = () => {
    message.remove();
    byId('main').focus({preventScroll: true});
  };
  const messages = byId('messages');
  [...messages.children].find(one => one.firstChild?.textContent === text)?.remove();
  messages.append(message);
  if (messages.children.length > messagesMax) messages.firstChild?.remove();
  if (!isFailure) setTimeout(() => message.remove(), messageTime);
}

/** @param {unknown} error */
function causeOf(error) {
  if (error instanceof NoAnswer) return `${error.message}. If it got the request, it may yet act`;
  return error instanceof Error ? error.message : String(error);
}

/**
 * Not with `disabled`, which would take the focus away.
 * @param {Element} control
 */
function switchControl(control) {
  const isOff = control.getAttribute('data-action') === 'off' || !daemon.isLive();
  control.setAttribute('aria-disabled', String(isOff));
}

/**
 * The second half of a double click would hit whatever the first has put there.
 * @param {MouseEvent} event
 */
function isMeant({currentTarget, detail}) {
  const control = /** @type {Element} */ (currentTarget);
  return detail < 2 && control.getAttribute('aria-disabled') !== 'true';
}

/**
 * @param {string} label
 * @param {string} subject What it acts on.
 * @param {() => Promise<unknown>} act
 */
function actionButton(label, subject, act, isOn = true) {
  const name = `${label} ${subject}`.trim();
  const button = element(
    'button', {type: 'button', 'aria-label': name, 'data-action': isOn ? 'on' : 'off'}, label
  );
  button.classList.toggle('danger', ['Cancel', 'Revoke', 'Remove'].includes(label));
  switchControl(button);
  button.onclick = async event => {
    if (!isMeant(event) || actionsUnderWay.has(name)) return;
    actionsUnderWay.add(name);
    await act().catch(error => tell(`“${name}” failed: ${causeOf(error)}.`, true));
    actionsUnderWay.delete(name);
    refreshPage();
  };
  return button;
}

/**
 * @param {string} label
 * @param {string} subject
 * @param {string} text
 */
function copyButton(label, subject, text) {
  const button = element('button', {type: 'button', 'aria-label': `${label} ${subject}`}, label);
  button.onclick = async ({currentTarget}) => {
    // An open dialog covers the messages.
    const place = /** @type {Element} */ (currentTarget).closest('dialog')?.querySelector('output');
    const isCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    const outcome = isCopied ? 'Copied.' : `The browser allows no copying. Select this: ${text}`;
    place                    ? patch(place, [outcome]) : tell(outcome, !isCopied);
  };
  return button;
}

/**
 * @param {string} what
 * @param {string} text
 */
function copyable(what, text) {
  return element('div', {class: 'copy'}, element('code', {}, text), copyButton('Copy', what, text));
}

/**
 * @param {string} label
 * @param {HTMLElement} input
 */
function field(label, input, hint = '') {
  const caption = element('label', {}, element('span', {}, label), input);
  return element('div', {class: 'field'}, caption, ...(hint ? [under(hint)] : []));
}

/**
 * @param {string} name
 * @param {Record<string, string>} more
 */
function textInput(name, more = {}) {
  const plain = {autocomplete: 'off', autocapitalize: 'none', spellcheck: 'false'};
  return element('input', {name, ...plain, ...more});
}

/**
 * @param {string} name
 * @param {[string, string][]} choices Each a label and a value.
 */
function choice(name, choices) {
  const options = choices.map(([label, value]) => element('option', {value}, label));
  return element('select', {name}, ...options);
}

/**
 * Resolves when it has closed.
 * @param {string} title
 * @param {(dialog: HTMLDialogElement) => Child[]} fill
 */
function runDialog(title, fill) {
  const dialog = element('dialog', {'aria-label': title}, element('h2', {}, title));
  dialog.append(...fill(dialog));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise(resolve => dialog.onclose = () => resolve(dialog.remove()));
}

/**
 * @param {HTMLDialogElement} dialog
 * @param {string} label
 */
function closeButton(dialog, label) {
  const button = element('button', {type: 'button'}, label);
  button.onclick = event => isMeant(event) && dialog.close();
  return button;
}

/**
 * Asks, and then acts. After a failure the dialog stays, with the cause and with what was typed.
 * @template Answer
 * @param {{title: string, content: Child[], confirm: string, keep?: string}} question With `keep`,
 *     which labels the way out, the action cannot be undone.
 * @param {(values: Record<string, string>) => Promise<Answer>} act Gets the fields that were
 *   filled.
 * @return {Promise<?Answer>} Null unless it was done.
 */
async function askAndAct({title, content, confirm, keep}, act) {
  /** @type {?Answer} */
  let answer = null;
  /** @type {?Promise<void>} */
  let underWay = null;
  await runDialog(title, dialog => {
    const failure = element('p', {class: 'error', role: 'alert'});
    const submit =
      element('button', {class: keep ? 'danger' : 'primary', 'data-action': 'on'}, confirm);
    submit.onclick = isMeant;
    const buttons =
      element('div', {class: 'actions'}, closeButton(dialog, keep ?? 'Close'), submit);
    const form = element('form', {}, ...content, element('p', {class: 'lost'}), failure, buttons);
    const attempt = async () => {
      const values = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
      try {
        answer = await act(Object.fromEntries(values.filter(([, value]) => value)));
        dialog.close();
      } catch (error) {
        const text = `“${confirm}” failed: ${causeOf(error)}.`;
        dialog.open ? patch(failure, [text]) : tell(text, true);
      }
    };
    form.onsubmit = event => {
      event.preventDefault();
      underWay ??= attempt().finally(() => underWay = null);
    };
    return [form];
  });
  await underWay;
  return answer;
}

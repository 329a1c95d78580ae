// Reading the screen for the recorder: each control with all that the safety rules go by, and the signs of loading.

const MARKUP = ["id", "class", "name", "value", "title", "icon", "data-method", "data-turbo-method", "hx-delete"];
const ICON_NAMES = /^(class|id|name|icon|title|alt|aria-label|src|(xlink:)?href|data-(test-?id|icon|lucide|feather))$/;
const DIALOG = "dialog, [role$=dialog], [aria-modal=true], .modal";
const SETTING = "[type=checkbox], [type=radio], [role$=checkbox], [role$=radio], [role=switch], [role=option], "
  + "[aria-checked], [aria-pressed]";
const CURRENT = "[aria-selected=true], [aria-current]:not([aria-current=false]), [role=tab].active";
const COMMAND = /^_*(method|action|op|do|cmd|intent)$/i;

/** The text that is shown outside interactive elements, with a bar after each block. */
function proseOf(node) {
  if (node.nodeType === Node.TEXT_NODE) return node.data;
  if (!node.matches) return "";
  const { display } = getComputedStyle(node);
  if (display === "none") return "";
  // A dialog's backdrop often has a handler, too.
  if (node.matches(INTERACTIVE) && !node.querySelector(INTERACTIVE)) return " ";
  const text = childrenOf(node).map(proseOf).join("");
  return text.trim() && !display.startsWith("inline") ? `${text} | ` : text;
}

const isFilled = (field) => Boolean(field.value ?? tidy(field.textContent));
const isSubmit = (element) => ["submit", "image"].includes(element.type ?? element.getAttribute("type"));

function formOf(element) {
  const named = (one) => one.getRootNode().getElementById(one.getAttribute("form"));
  return [...withHosts(element).map(named), ...ancestry(element)].find((one) => one?.matches("form"));
}

/** All that is in a form or near an element. `known` keeps it for one reading, since many elements share it. */
function partsOf(scope, known) {
  if (!known.has(scope)) {
    const parts = [...elementsIn(scope), ...(scope.matches?.("form") ? scope.elements : [])];
    known.set(scope, {
      interactive: parts.filter((one) => one.matches(INTERACTIVE)).length,
      hasPassword: parts.some((one) => one.matches(PASSWORD) || isMasked(one)),
      sender: parts.find(isSubmit),
      commands: parts.filter((one) => one.matches("input[type=hidden]") && COMMAND.test(one.name)).map((one) => one.value),
    });
  }
  return known.get(scope);
}

/** The text of the smallest part of the page that holds this one and has any, and the page's heading. */
function textAround(scope, known) {
  if (!scope) return "";
  const parts = partsOf(scope, known);
  parts.prose ??= tidy(proseOf(scope)).slice(0, LONGEST_TEXT);
  if (scope.matches(DIALOG)) return parts.prose;
  if (!parts.prose) return textAround(parentOf(scope), known);
  // A frame may hold only the buttons for what the page around it is about.
  const headings = [...new Set([scope.ownerDocument, document])].map((page) => tidy(page.querySelector("h1")?.innerText));
  return [parts.prose, ...headings].join(" | ");
}

/** What the markup calls an element's icons. A picture beside a label is content, so only its class counts. */
function iconNames(element) {
  const isName = ({ name, value }) => ICON_NAMES.test(name) && !value.startsWith("data:");
  if (/\p{L}/u.test(element.innerText ?? "")) return [element.querySelector("i, svg, img, span[class*=icon]")?.getAttribute("class")];
  const attributes = [element, ...elementsIn(element)].flatMap((one) => [...one.attributes]);
  return [element.textContent, ...attributes.filter(isName).map(({ value }) => value.split("/").pop())];
}

function describe(element, box, known) {
  const form = formOf(element);
  const isField = element.matches("input, textarea") && !isSubmit(element);
  const isLink = element.matches("a[href]");
  const parts = form && !isLink ? partsOf(form, known) : {};
  const sender = isField ? parts.sender : null;
  const opensPage = isLink && !/^(#$|#!$|javascript:)/.test(element.getAttribute("href"));
  const asker = ancestry(element).find((one) => one.matches(DIALOG)) ?? (opensPage ? null : form);
  const isStepper = !isField && !(form && isSubmit(element)) && element.parentNode.querySelector(":scope > :is([type=number], [role=spinbutton])");
  // A component with no other interactive element in it stands for this one.
  const wrappers = withHosts(element).filter((one) => one === element || partsOf(one.shadowRoot ?? one, known).interactive < 2);
  const attributes = wrappers.flatMap((one) => MARKUP.map((name) => one.getAttribute(name)));
  const ownAction = [...wrappers, sender].map((one) => one?.getAttribute("formaction")).find(Boolean);
  // A small frame may hold no more than the button of a form in the page around it.
  const frame = element.ownerDocument.defaultView.frameElement;
  if (frame && partsOf(element.ownerDocument, known).interactive < 2) wrappers.push(frame);
  const surroundings = isLink ? [] : wrappers.map((one) => one.parentNode.parentNode ?? one.parentNode);
  return {
    role: roleOf(element),
    name: nameOf(element),
    box,
    href: isLink ? String(element.href) : null,
    style: `${element.tagName} ${element.getAttribute("class") ?? ""}`,
    markup: [...attributes, ...iconNames(element), element.innerText, ...parts.commands ?? []].filter(Boolean).join(" | "),
    is_download: element.hasAttribute("download"),
    is_filled: roleOf(element) === "textbox" && isFilled(element),
    form_action: ownAction ?? (isLink ? null : form?.getAttribute("action")) ?? "",
    form_button: sender ? nameOf(sender) : "",
    submits: Boolean(form) && isSubmit(element),
    near_password: (form ? [form] : surroundings).some((scope) => partsOf(scope, known).hasPassword),
    sets_value: element.matches(SETTING) || Boolean(isStepper),
    context: opensPage && !asker ? "" : textAround(asker ?? parentOf(element), known),
    is_answer: Boolean(asker),
    is_current: element.matches(CURRENT),
  };
}

const isCentral = ([left, top, right, bottom]) => left < 0.7 && right > 0.3 && top < 0.75 && bottom > 0.25;

function read() {
  hideFocus();
  const [shown, known] = [[...shownElements()], new Map()];
  const { text, lineBoxes, hasPassword } = textOf(shown);
  const elements = shown.flatMap((element) => {
    const box = controlBox(element);
    return box ? [describe(element, box, known)] : [];
  });
  const [signs, centralLines] = [shown.map(loadingSign), lineBoxes.filter(isCentral).length];
  return {
    url: location.href,
    document: performance.timeOrigin,
    is_html: /html/.test(document.contentType),
    text,
    password_field: hasPassword,
    elements,
    can_scroll: Boolean(scroller(shown)),
    signs: signs.filter(Boolean).map(({ kind, name, box }) => ({ kind, name, is_alone: isCentral(box) && centralLines <= 3 })),
    has_timer: pendingTimers().length > 0,
    fired_timers: Object.fromEntries(activity.fired),
    has_program: Boolean(document.querySelector("script[src], script[type=module]")),
    stored: storedValues(),
  };
}

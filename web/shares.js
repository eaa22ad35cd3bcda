// The list of roots and names, and adding to it.

/** @type {Column<Share>[]} */
const shareColumns = [
  {
    title: 'Share',
    style: 'what',
    cell: share => {
      const [root] = share.roots;
      const version = root.name ? ` version ${root.sequence}` : '';
      const place = root.path ? pathText(pathIn(root)) : mono(root.cid);
      return [shareLink(share.subject, pathText(titleOf(share))), version, under(place)];
    }
  },
  {title: 'Access', style: 'state', cell: share => [audienceOf(share).badge]},
  {title: 'Offered to', style: 'cause', cell: share => [audienceOf(share).whom]},
  {title: 'Size', style: 'fact number', cell: ({roots}) => [sizeOf(roots[0])]},
  {
    title: 'Date',
    style: 'fact',
    cell: ({roots: [{created, origin}]}
    ) => [created ? formatTime(created) : '', under(inWords('origin', origin))]
  },
  {
    title: 'Controls',
    style: 'controls',
    cell: share => [element(
      'div', {class: 'actions'},
      ...(share.command ? [copyButton('Copy command', `for ${titleOf(share)}`, share.command)] : [])
    )]
  },
];

/** @param {Import} one */
function importOutcome({finished, error, bytes, total_bytes, warnings, subjects}) {
  if (error) return [error.message];
  if (!finished) {
    const text = formatSize(bytes) + (total_bytes ? ` of ${formatSize(total_bytes)}` : '');
    return [text, bar(total_bytes ? bytes / total_bytes : 0)];
  }
  const links =
    subjects.slice(0, 1).map(one => shareLink(one, one.startsWith('@') ? one : mono(tailOf(one))));
  return [...links, ...warnings.map(text => under(text))];
}

/** @param {Import} one */
function importBadge({finished, error, warnings}) {
  if (!finished) return badge('moving', 'hashing');
  if (error) return badge(error.code === 'interrupted' ? 'Cancelled' : 'Failed');
  return warnings.length > 0 ? badge('paused', 'added') : badge('Completed', 'added');
}

/** @type {Column<Import>[]} */
const importColumns = [
  {title: 'Path', style: 'what', cell: one => [pathText(pathIn(one))]},
  {title: 'State', style: 'state', cell: one => [importBadge(one)]},
  {title: 'Outcome', style: 'cause', cell: importOutcome},
  {
    title: 'Controls',
    style: 'controls',
    cell: one => {
      const cancel =
        actionButton('Cancel', `adding ${pathIn(one)}`, () => post(`imports/${one.number}/cancel`));
      return [element('div', {class: 'actions'}, ...(one.finished ? [] : [cancel]))];
    }
  },
];

async function addPath() {
  /** @type {NodeInfo} */
  const {access} = await ask('node');
  const content = [
    field(
      'Path', textInput('path', {required: '', placeholder: '/srv/dagferry/photos'}),
      'A file, a folder or a CAR on the daemon’s machine.'
    ),
    field(
      'Name', textInput('name'),
      'With a name, each add makes a new version. Names can be listed by those who may fetch them.'
    ),
    field(
      'Private', element('input', {type: 'checkbox', name: 'private'}),
      `It then needs a grant. Otherwise it is offered to ${whoMayFetch(access)}.`
    ),
  ];
  await askAndAct(
    {title: 'Add a path', content, confirm: 'Add'},
    values => post('imports', {...values, private: 'private' in values})
  );
}

/** @return {Page} */
function sharesPage() {
  const pager = new Pager();
  const table = new LiveTable(
    'shares', shareColumns, ({subject}) => subject, subject => askIfThere(`shares/${subject}`)
  );
  const imports = new LiveTable('imports', importColumns, ({number}) => String(number));
  const importsCard = card('Added from here', [], imports.node);
  importsCard.hidden = true;
  const refresh = async () => {
    const search = viewValue('search');
    const [{total, shares}, {imports: recent}] =
      await Promise.all([ask(`shares?${queryOf({search, ...pager.query()})}`), ask('imports')]);
    if (!table.isHeld()) importsCard.hidden = recent.length === 0;
    await imports.show(recent);
    pager.setTotal(total);
    await table.show(
      shares,
      search ? 'No share matches. Clear the search to see every one.' :
               'This node has nothing to offer yet. Add a path to begin.'
    );
  };
  const actions = element(
    'div', {class: 'actions'}, actionButton('Add a path', '', addPath),
    actionButton('Fetch', '', startFetch)
  );
  const filters =
    element('div', {class: 'filters'}, searchBox('search', 'Part of a name, a path or a CID'));
  const list = card('Shares', [actions], filters, table.node, pager.node);
  return {nodes: [element('h1', {class: 'unseen'}, 'Shares'), importsCard, list], refresh};
}

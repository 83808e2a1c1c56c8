{
  const data = JSON.parse(document.querySelector("#gene-data").textContent);
  const MOST_MATCHES = 40, GAP = -32768;
  const Index = data.indexBytes === 2 ? Uint16Array : Uint32Array;
  const unpack = (text, Kind) => {
    const binary = atob(text), bytes = new Uint8Array(binary.length);
    for (let place = 0; place < bytes.length; place++) bytes[place] = binary.charCodeAt(place);
    return new Kind(bytes.buffer);
  };
  for (const one of data.species) {
    one.partners = unpack(one.partners, Index);
    one.names = one.genes.map((id, gene) => [id.toLowerCase(), (one.symbols[gene] || "").toLowerCase()]);
  }
  for (const pair of data.pairs) {
    pair.genes = [pair.gene_sp1, pair.gene_sp2].map((text) => unpack(text, Index));
    pair.scores = [pair.CCS, pair.genome_logORS, pair.padj].map((text) => unpack(text, Int16Array));
  }

  // Users' text only ever enters the page through append, as text.
  const element = (tag, ...children) => {
    const made = document.createElement(tag);
    made.append(...children);
    return made;
  };
  const label = (species, gene) => {
    const { genes, symbols } = data.species[species];
    return symbols[gene] ? `${symbols[gene]} (${genes[gene]})` : genes[gene];
  };
  const link = (species, gene, text = label(species, gene)) => {
    const button = element("button", text);
    button.addEventListener("click", () => show(species, gene));
    return button;
  };
  const table = (headers, rows) => {
    const cell = (content) => content instanceof HTMLTableCellElement ? content : element("td", content);
    const box = element("div", element("table",
      element("thead", element("tr", ...headers.map((text) => element("th", text)))),
      element("tbody", ...rows.map((row) => element("tr", ...row.map(cell))))));
    box.className = "scroll";
    return box;
  };

  const partnersOf = (species, gene) => {
    const rows = data.species[species].partners;
    for (let start = 0; start < rows.length; start += data.top + 1) {
      if (rows[start] === gene) return [...rows.subarray(start + 1, start + 1 + data.top)];
    }
    return [];
  };

  // Each comparison of this species, with its own genes first. The best pairs come first.
  const comparisonsOf = (species) => data.pairs.filter((pair) => pair.species.includes(species)).map((pair) => {
    const side = pair.species.indexOf(species);
    return { other: pair.species[1 - side], own: pair.genes[side], theirs: pair.genes[1 - side], scores: pair.scores };
  });

  const scoreRows = (comparisons, gene) => comparisons.flatMap(({ other, own, theirs, scores }) => {
    const rows = [];
    for (let row = own.indexOf(gene); row >= 0; row = own.indexOf(gene, row + 1)) {
      const [ccs, rank, logP] = scores.map((values) => values[row] === GAP ? undefined : values[row] / 1000);
      const padj = logP === undefined ? "" : (10 ** logP).toPrecision(2);
      rows.push([data.species[other].name, link(other, theirs[row]), ccs?.toFixed(3) ?? "", rank?.toFixed(2) ?? "", padj]);
    }
    return rows;
  });

  const partnerTable = (species, gene, comparisons) => {
    const atHome = partnersOf(species, gene), shown = new Set(atHome), unmatched = [];
    const columns = comparisons.filter(({ own }) => own.includes(gene)).map(({ other, own, theirs }, column) => {
      const ortholog = theirs[own.indexOf(gene)], top = partnersOf(other, ortholog);
      const ranks = new Map(), matched = new Set(), paralogs = new Set(), copies = new Set();
      own.forEach((partner, row) => {
        if (partner === gene) return copies.add(theirs[row]);
        if (theirs[row] === ortholog) return paralogs.add(partner);
        const rank = top.indexOf(theirs[row]) + 1 || Infinity;
        ranks.set(partner, Math.min(rank, ranks.get(partner) ?? Infinity));
        if (rank === Infinity) return;
        shown.add(partner);
        matched.add(theirs[row]);
      });
      top.forEach((one, place) => matched.has(one) || unmatched.push([link(other, one), column, place + 1, copies.has(one)]));
      return { other, ranks, paralogs };
    });
    const unpaired = (isParalog) => isParalog ? "paralog" : "no ortholog";
    const fate = (kept, rank, isParalog) => {
      if (rank === undefined) return element("td", unpaired(isParalog));
      const word = rank < Infinity ? (kept ? "kept" : "gained") : kept ? "lost" : "";
      const cell = element("td", rank < Infinity ? `${rank}, ${word}` : word);
      cell.className = word;
      return cell;
    };
    const rows = [...shown].map((partner) => {
      const rank = atHome.indexOf(partner) + 1;
      const fates = columns.map(({ ranks, paralogs }) => fate(rank > 0, ranks.get(partner), paralogs.has(partner)));
      return [link(species, partner), rank || "", ...fates];
    });
    for (const [name, column, rank, isParalog] of unmatched) {
      rows.push([name, unpaired(isParalog), ...columns.map((_, place) => place === column ? rank : "")]);
    }
    const names = [species, ...columns.map(({ other }) => other)].map((one) => `rank in ${data.species[one].name}`);
    return table(["partner", ...names], rows);
  };

  const whyUnscored = ({ size, leftOut }, gene) => {
    let end = size;
    const found = gene >= size && leftOut.find(([, count]) => gene < (end += count));
    return found ? `It was left out: ${found[0]}.` : "It has no scored ortholog. The commands partners and counterparts say more.";
  };

  const show = (species, gene) => {
    const comparisons = comparisonsOf(species), scores = scoreRows(comparisons, gene);
    const parts = [element("h3", `${label(species, gene)} in ${data.species[species].name}`)];
    if (!scores.length) parts.push(element("p", whyUnscored(data.species[species], gene)));
    else parts.push(table(["species", "ortholog", "CCS", "genome_logORS", "padj"], scores));
    if (scores.length && data.top) {
      parts.push(element("p", `Its top ${data.top} partners in each species. A partner is kept if it is in the top here and there, lost if only here, and gained if only there. Within a large module ranks shuffle by chance, so judge a gene by its CCS.`));
      parts.push(partnerTable(species, gene, comparisons));
    }
    document.querySelector("#gene").replaceChildren(...parts);
  };

  const search = (typed) => {
    const wanted = typed.toLowerCase(), found = [[], [], [], []], seen = new Set();
    data.species.forEach(({ names, genes, symbols }, species) => names.forEach((both, gene) => {
      if (!both[0].includes(wanted) && !both[1].includes(wanted)) return;
      const name = label(species, gene);
      if (seen.has(name)) return;  // the species share their ids
      seen.add(name);
      const exact = genes[gene] === typed || symbols[gene] === typed;
      found[exact ? 0 : both.includes(wanted) ? 1 : both.some((one) => one.startsWith(wanted)) ? 2 : 3].push([species, gene]);
    }));
    return found.flat();
  };

  const input = document.querySelector("#genes input");
  input.addEventListener("input", () => {
    const typed = input.value.trim(), found = typed ? search(typed) : [];
    document.querySelector("#matches").replaceChildren(...found.slice(0, MOST_MATCHES).map((one) => link(...one)));
    document.querySelector("#genes output").textContent = typed && `${found.length.toLocaleString("en")} found`;
  });
  input.addEventListener("keydown", ({ key }) => key === "Enter" && document.querySelector("#matches button")?.click());
}

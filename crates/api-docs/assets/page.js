// The filter, and other comforts. The page reads without them.
"use strict";
{
  const page = document.querySelector(".api-docs");
  const all = (selector, within = page) => [...within.querySelectorAll(selector)];
  const [filter, contents] = [page.querySelector(".filter"), page.querySelector(".contents")];
  const targetOf = (link) => document.getElementById(link.getAttribute("href").slice(1));

  const groups = all("nav .group").map((group) => {
    const heading = group.querySelector(".heading");
    const entries = all(".entry", group).map((link) => ({
      link,
      article: targetOf(link),
      text: `${heading.textContent} ${link.textContent} ${link.title}`.toLowerCase(),
    }));
    return { group, section: targetOf(heading), entries };
  });

  filter.hidden = false;
  filter.addEventListener("input", () => {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const { group, section, entries } of groups) {
      for (const { link, article, text } of entries) {
        link.hidden = article.hidden = !words.every((word) => text.includes(word));
      }
      group.hidden = section.hidden = entries.every(({ link }) => link.hidden);
    }
    page.classList.toggle("filtered", words.length > 0);
    page.querySelector(".no-match").hidden = words.length === 0 || groups.some(({ group }) => !group.hidden);
  });

  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && !event.target.matches("input, textarea, select")) {
      event.preventDefault();
      filter.focus();
    }
  });

  // A link must not lead to something that the filter hides.
  page.addEventListener("click", ({ target }) => {
    const link = target.closest('a[href^="#"]');
    if (link && targetOf(link)?.checkVisibility() === false) {
      filter.value = "";
      filter.dispatchEvent(new Event("input"));
    }
  });

  const narrow = matchMedia("(max-width: 860px)");
  const fold = () => (contents.open = !narrow.matches);
  narrow.addEventListener("change", fold);
  fold();

  const links = new Map(groups.flatMap(({ entries }) => entries.map(({ article, link }) => [article, link])));
  const reading = new IntersectionObserver(
    (changes) => changes.forEach((change) => links.get(change.target).classList.toggle("current", change.isIntersecting)),
    { rootMargin: "-15% 0px -84% 0px" },
  );
  links.forEach((_, article) => reading.observe(article));

  for (const line of all(".curl")) {
    line.textContent = line.textContent.replace(`'${page.dataset.ownOrigin}`, `'${location.origin}`);
  }

  // The clipboard exists only on HTTPS and localhost.
  for (const figure of navigator.clipboard ? all("figure") : []) {
    const button = Object.assign(document.createElement("button"), { textContent: "Copy" });
    button.addEventListener("click", async () => {
      await navigator.clipboard.writeText(figure.querySelector("pre").textContent);
      button.textContent = "Copied";
    });
    button.addEventListener("blur", () => (button.textContent = "Copy"));
    figure.firstElementChild.append(button);
  }
}

// Making an element, in which a text stays text.

export const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

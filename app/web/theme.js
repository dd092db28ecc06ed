// Not a module, so that it runs before the first paint and the wrong theme never flashes.
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

// Entry point. Pages are server-rendered; these modules add the client-side behaviour.

import { initControls } from "./controls.js";
import { initAutoRefresh } from "./auto_refresh.js";
import { initPreviews } from "./previews.js";
import { initTimeElements } from "./local_time.js";
import { initUploads } from "./upload.js";

initTimeElements();
initControls();
initPreviews();
initUploads();
initAutoRefresh();

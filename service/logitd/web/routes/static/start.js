// Two corrections to Swagger UI, through its plugin interface.

// It does not match a status with a range, such as 404 with 4XX, and every operation has both ranges.
const errorsAreDocumented = ({ React }) => ({
  wrapComponents: {
    liveResponse: (Original) => ({ response, ...props }) => {
      const shown = response.get("status") >= 400 ? response.set("notDocumented", false) : response;
      return React.createElement(Original, { ...props, response: shown });
    },
  },
});

// It keeps a file after its field is gone, as with another media type, and would send it unseen.
const filesGoWithTheirField = ({ React }) => ({
  statePlugins: {
    oas3: {
      wrapActions: {
        setRequestContentType: (original, { oas3Actions, oas3Selectors }) => (change) => {
          const { pathMethod } = change;
          if (typeof oas3Selectors.requestBodyValue(...pathMethod) !== "string") oas3Actions.setRequestBodyValue({ value: undefined, pathMethod });
          return original(change);
        },
      },
    },
  },
  wrapComponents: {
    RequestBody: (Original) => (props) => {
      const latest = React.useRef();
      latest.current = props;
      React.useEffect(() => () => {
        if (latest.current.requestBodyValue instanceof File) latest.current.onChange(undefined);
      }, []);
      return React.createElement(Original, { ...props, key: props.contentType });
    },
  },
});

SwaggerUIBundle({
  url: "./openapi.json",
  dom_id: "#reference",
  plugins: [errorsAreDocumented, filesGoWithTheirField],
  deepLinking: true,
  tryItOutEnabled: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null, // its default is a service on the internet
});
